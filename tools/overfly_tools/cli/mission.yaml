# An overfly mission. Check it with `overfly check`. Paths are relative to this file.

field:
  # GeoJSON, KML, KMZ, a ground station's file or a shapefile; or autopilot, for the fence on the aircraft
  boundary: BOUNDARY
  # name: NAME                   # which of the file's polygons: its name or its number
  # keep_out: obstacles.geojson   # polygons never to be overflown, like the boundary's holes
  # terrain: elevation.tif        # a GeoTIFF of ground heights; or flat, if you know that it is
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
  # calibration: camera.yaml  # from OpenCV, ROS or Kalibr, in place of the two lines above
  # calibration_camera: cam0  # which one, if the file holds several
  # turn_deg: 90          # where the picture's top points, clockwise from the nose
  # crop_rows: [0, 2]     # rows of telemetry to cut off the top and the bottom
  # value: celsius        # of a 16-bit thermal camera; or grey, ndvi, excess_green, or one band, such as nir
  # kelvin_per_count: 0.01    # with value: celsius
  # celsius_at_zero: -273.15
  # bands: [red, green, nir]  # the picture's channels in order, for ndvi or one band
  # exposure: {time_ms: 1, gain: 2}   # with source: picamera2
  # delay_s: 0.05         # from a frame's exposure to its arrival
  # A real flight needs these two. A wrong mount puts the map in the wrong place.
  # source: /dev/video0   # or picamera2, a stream, a pipeline or a folder; for a point, its MAVLink name
  # mount: gimbal         # gimbal (looks straight down) or fixed (tilts with the aircraft)

flight:
  altitude_m: [10, 40]    # it inspects from the lower, which must clear every tree and wire
                          # above the ground; with no terrain and no rangefinder, above home
  speed_mps: 5
  budget_s: 600           # from take-off to landing

planner: route            # or coverage, a plain lawnmower
