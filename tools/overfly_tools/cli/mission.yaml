# An overfly mission. Check it with `overfly check`. Paths are relative to this file.

field:
  boundary: BOUNDARY
  # keep_out: obstacles.geojson   # polygons never to be overflown, like the boundary's holes
  # home: {lat: LAT, lon: LON}    # where a simulated flight starts
  # cell_m: 2                     # the size of the map's cells

interest:                 # what deserves a close look; give exactly one
  highest_percent: 5      # of the field
  # lowest_percent: 5
  # above: 31.5           # in the sensor's own units
  # below: 0.4
  # classes: [weed]       # with kind: segmentation; by the names in the model's manifest
  # cover_percent: 20     # with classes: how much of a cell they must cover
  # labels: true          # with kind: segmentation; collect the images that would teach the model most

sensor:
  kind: scalar            # one value a pixel, such as temperature or NDVI; or point, for one value in all
  # model: weeds.onnx     # with kind: segmentation, for a colour camera; its manifest lies beside it
  fov_deg: 60             # across the image's width, which lies across the aircraft's heading
  pixels: [640, 512]      # width, height
  # A real flight needs these two. A wrong mount puts the map in the wrong place.
  # source: /dev/video0
  # mount: gimbal         # gimbal (looks straight down) or fixed (tilts with the aircraft)

flight:
  altitude_m: [10, 40]    # above home; it inspects from the lower, which must clear every tree and wire
  speed_mps: 5
  budget_s: 600           # from take-off to landing

planner: route            # or coverage, a plain lawnmower
