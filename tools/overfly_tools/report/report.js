// The page arrives fully written. This only moves it: layers, zoom, and the flight's playback.
"use strict";

const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const data = JSON.parse(byId("data").textContent);
const viewport = byId("viewport");

function showLayers() {
  const layer = document.querySelector("[name=layer]:checked").value;
  for (const part of all("[data-layer]")) part.classList.toggle("off", part.dataset.layer !== layer);
  for (const box of all("[data-shows]")) {
    for (const part of all(`[data-overlay=${box.dataset.shows}]`)) part.classList.toggle("off", !box.checked);
  }
}

// The view, in the local frame's metres: x east, y north.
const [west, south, east, north] = data.extent;
const view = { x: (west + east) / 2, y: (south + north) / 2, zoom: 1, metresPerPx: 1 };

function place(pin) {
  pin.style.left = `${viewport.clientWidth / 2 + (pin.dataset.x - view.x) / view.metresPerPx}px`;
  pin.style.top = `${viewport.clientHeight / 2 - (pin.dataset.y - view.y) / view.metresPerPx}px`;
}

function showView(change = {}) {
  Object.assign(view, change);
  view.zoom = clamp(view.zoom, 1, 32);
  const [width, height, marginPx] = [viewport.clientWidth, viewport.clientHeight, 48];
  const fit = Math.max((east - west) / (width - marginPx), (north - south) / (height - marginPx));
  view.metresPerPx = fit / view.zoom;
  const [slackX, slackY] = [east - west, north - south].map((span) => span / 2 / view.zoom);
  view.x = clamp(view.x, west + slackX, east - slackX);
  view.y = clamp(view.y, south + slackY, north - slackY);
  const [spanX, spanY] = [width * view.metresPerPx, height * view.metresPerPx];
  byId("map").setAttribute("viewBox", [view.x - spanX / 2, -view.y - spanY / 2, spanX, spanY].join(" "));
  viewport.classList.toggle("zoomed", view.zoom > 1);
  all(".pin").forEach(place);

  const longest = 120 * view.metresPerPx;
  const decade = 10 ** Math.floor(Math.log10(longest));
  const metres = decade * [5, 2, 1].find((step) => step * decade <= longest);
  byId("scale").style.width = `${metres / view.metresPerPx}px`;
  byId("scale").textContent = `${+metres.toPrecision(1)} m`;
}

function choose(rank) {
  for (const part of all(".chosen")) part.classList.remove("chosen");
  const pin = document.querySelector(`.pin[data-rank="${rank}"]`);
  for (const part of [pin, byId(`spot-${rank}`)]) part.classList.add("chosen");
  return pin;
}

function setUpMap() {
  document.querySelector(".toolbar").onchange = showLayers;
  byId("zoom-in").onclick = () => showView({ zoom: view.zoom * 2 });
  byId("zoom-out").onclick = () => showView({ zoom: view.zoom / 2 });
  let last = null;
  viewport.onpointerdown = (event) => (last = event);
  viewport.onpointermove = (event) => {
    if (!event.buttons || !last) return (last = null);
    const x = view.x - (event.clientX - last.clientX) * view.metresPerPx;
    showView({ x, y: view.y + (event.clientY - last.clientY) * view.metresPerPx });
    last = event;
  };
  for (const pin of all(".pin.spot")) {
    pin.onclick = (event) => {
      event.preventDefault();
      choose(pin.dataset.rank);
      byId(`spot-${pin.dataset.rank}`).scrollIntoView({ block: "nearest" });
    };
  }
  for (const button of all(".locate")) {
    button.onclick = () => {
      const { x, y } = choose(button.dataset.rank).dataset;
      showView({ x: +x, y: +y, zoom: Math.max(view.zoom, 4) });
      viewport.scrollIntoView({ block: "nearest" });
    };
  }
  for (const photo of all("button.photo")) photo.onclick = () => photo.parentNode.classList.toggle("enlarged");
  new ResizeObserver(() => showView()).observe(viewport);
  showLayers();
  showView();
}

// The trail is one SVG path for each shade of height, which stays quick however long the flight.
const SHADES = 16;

function shadeColour(shade) {
  const at = (shade / (SHADES - 1)) * (data.ramp.length - 1);
  const stop = Math.min(Math.floor(at), data.ramp.length - 2);
  const channels = [1, 3, 5].map((i) => {
    const [from, to] = [stop, stop + 1].map((s) => parseInt(data.ramp[s].slice(i, i + 2), 16));
    return Math.round(from + (to - from) * (at - stop));
  });
  return `rgb(${channels})`;
}

function showTime(seconds) {
  const [low, high] = data.band;
  const lines = Array(SHADES).fill("");
  let [now, lastShade] = [data.track[0], -1];
  for (const point of data.track) {
    if (point[0] > seconds + 1e-6) break;
    const shade = Math.round(clamp((point[3] - low) / (high - low || 1), 0, 1) * (SHADES - 1));
    if (shade !== lastShade) lines[shade] += `M${now[1]},${-now[2]}`;
    lines[shade] += `L${point[1]},${-point[2]}`;
    [now, lastShade] = [point, shade];
  }
  lines.forEach((line, shade) => byId("trail").children[SHADES - 1 - shade].setAttribute("d", line));
  byId("casing").setAttribute("d", lines.join(""));

  const [, x, y, height, heading] = now;
  const across = Math.max(height, 0) * Math.tan((data.fov * Math.PI) / 360);
  const along = (across * data.pixels[1]) / data.pixels[0];
  const corners = [-across, -along, across, -along, across, along, -across, along];
  byId("footprint").setAttribute("points", corners.join(" "));
  byId("footprint").setAttribute("transform", `translate(${x} ${-y}) rotate(${heading})`);
  Object.assign(byId("aircraft").dataset, { x, y });
  place(byId("aircraft"));

  const whole = Math.round(seconds);
  const [minutes, two] = [Math.floor(whole / 60), (count) => String(count % 60).padStart(2, "0")];
  const clock = `${minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes)}`}:${two(whole)}`;
  byId("readout").textContent = `${clock} · ${Math.max(Math.round(height), 0)} m`;
  if (data.chartSpan) byId("cursor").style.left = `${Math.min((100 * seconds) / data.chartSpan, 100)}%`;
}

function setUpPlayer() {
  const [slider, button] = [byId("time"), byId("play")];
  const [end, playbackS] = [data.track.at(-1)[0], 25];
  for (let shade = SHADES - 1; shade >= 0; shade--) {
    const line = byId("trail").appendChild(document.createElementNS(byId("map").namespaceURI, "path"));
    line.setAttribute("stroke", shadeColour(shade));
  }
  let frame = null;
  const pause = () => {
    cancelAnimationFrame(frame);
    [frame, button.textContent] = [null, "Play"];
  };
  const play = () => {
    const [from, startedMs] = [+slider.value < end - 0.01 ? +slider.value : 0, performance.now()];
    const step = () => {
      const seconds = Math.min(from + (((performance.now() - startedMs) / 1000) * end) / playbackS, end);
      showTime((slider.value = seconds));
      if (seconds < end) frame = requestAnimationFrame(step);
      else pause();
    };
    button.textContent = "Pause";
    step();
  };
  button.onclick = () => (frame === null ? play() : pause());
  slider.oninput = () => {
    pause();
    showTime(+slider.value);
  };
  slider.max = end;
  showTime((slider.value = end));
}

setUpMap();
if (data.track.length) setUpPlayer();
