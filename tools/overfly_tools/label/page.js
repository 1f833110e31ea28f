// An answer counts only for a picture that the person has seen: keys are dropped, never queued, until the
// picture has been on screen for SEEN_MS, and each move names its turn, which the server checks.
"use strict";

const SEEN_MS = 150; // nobody reacts to a picture sooner
const POLL_MS = 300;
const KEYS = "1234567890abcdefgijklmnopqrtvwxy"; // without h, s, u and z
const ZOOMS = [1, 1.5, 2.5, 4, 7];
const MARK = "#ffe23d";

const $ = (id) => document.getElementById(id);
let state = null, pictures = null, shownMs = Infinity, busy = false, zoom = 1, marked = true;

async function exchange(move) {
  busy = true;
  try {
    const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(move) };
    const reply = await (await (move ? fetch("move", post) : fetch("state"))).json();
    $("trouble").hidden = !reply.error;
    if (reply.error) $("trouble").textContent = reply.error;
    else await show(reply);
  } catch {
    $("trouble").hidden = false;
    $("trouble").textContent =
      "overfly label has stopped. Run it again, and open its new address: the answers counted here are saved.";
  }
  busy = false;
}

async function decoded(source) {
  const image = new Image();
  image.src = source;
  await image.decode();
  return image;
}

async function show(next) {
  $("flight").textContent = next.flight;
  $("waiting").hidden = !next.reading;
  if (next.reading) {
    const [value, max] = next.reading;
    Object.assign($("waiting").querySelector("progress"), { max, value });
    setTimeout(exchange, POLL_MS);
    return;
  }
  const question = next.question;
  pictures = question && (await Promise.all([question.near, question.whole].map(decoded)));
  state = next;
  shownMs = Infinity;
  $("near").hidden = $("context").hidden = $("skip").disabled = !question;
  $("finished").hidden = Boolean(question);
  $("place").textContent = question ? `${question.image}, row ${question.row}, column ${question.column}` : "";
  $("status").textContent = state.note;
  count();
  draw();
  requestAnimationFrame(() => {
    shownMs = performance.now();
    document.body.dataset.turn = next.turn;
  });
}

function count() {
  const most = Math.max(1, ...state.counts), clicks = state.counts.reduce((a, b) => a + b, state.skips);
  state.classes.forEach((name, index) => {
    const button = $("classes").children[index] ?? addButton(name, index);
    button.disabled = !state.question;
    button.querySelector(".count").textContent = state.counts[index];
    button.querySelector("i").style.width = `${(100 * state.counts[index]) / most}%`;
  });
  $("clicks").textContent = clicks;
  $("tally").textContent = `${clicks === 1 ? "click" : "clicks"}, ${state.skips} skipped`;
  $("undo").disabled = !clicks;
}

function addButton(name, index) {
  const button = $("choice").content.firstElementChild.cloneNode(true);
  button.querySelector("kbd").textContent = KEYS[index]?.toUpperCase() ?? "";
  button.querySelector(".name").textContent = name;
  onClick(button, "answer", name);
  return $("classes").appendChild(button);
}

function draw() {
  if (!state?.question) return;
  const { row, column, reach, origin, size, outline } = state.question;
  const [x, y] = [column + 0.5, row + 0.5];

  let pen = $("near").getContext("2d");
  const half = $("near").width / 2, radius = reach / ZOOMS[zoom], scale = half / radius;
  const place = (across, down) => [half + (across - x) * scale, half + (down - y) * scale];
  pen.clearRect(0, 0, 2 * half, 2 * half);
  pen.drawImage(pictures[0], ...place(...origin), pictures[0].width * scale, pictures[0].height * scale);
  if (marked) {
    const segment = new Path2D(), cross = new Path2D(), gap = Math.max(scale / 2, 4);
    for (const [across, down] of outline) segment.lineTo(...place(across + 0.5, down + 0.5));
    segment.closePath();
    cross.rect(half - gap, half - gap, 2 * gap, 2 * gap);
    for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
      cross.moveTo(half + dx * (gap + 10), half + dy * (gap + 10));
      cross.lineTo(half + dx * (gap + 34), half + dy * (gap + 34));
    }
    stroke(pen, segment, "#ffffffcc", 1.25);
    stroke(pen, cross, MARK, 2);
  }

  Object.assign($("whole"), { width: pictures[1].width, height: pictures[1].height });
  pen = $("whole").getContext("2d");
  pen.drawImage(pictures[1], 0, 0);
  const frame = new Path2D(), shrink = pictures[1].width / size[0];
  frame.rect(...[x - radius, y - radius, 2 * radius, 2 * radius].map((length) => length * shrink));
  frame.rect(x * shrink - 1, y * shrink - 1, 2, 2);
  if (marked) stroke(pen, frame, MARK, 1.5);
}

// A dark edge keeps a line visible on any ground.
function stroke(pen, path, colour, width) {
  for (const [strokeStyle, lineWidth] of [["#00000099", width + 2], [colour, width]]) {
    Object.assign(pen, { strokeStyle, lineWidth, lineJoin: "round" }).stroke(path);
  }
}

function play(event, action, label = null) {
  if (!state || busy || event.repeat || (action !== "undo" && !state.question)) return;
  if (action === "undo" || event.timeStamp >= shownMs + SEEN_MS) exchange({ turn: state.turn, action, label });
}

function onClick(button, action, label) {
  button.addEventListener("click", (event) => {
    button.blur(); // or Enter, held down, would press it again and again
    play(event, action, label);
  });
}

onClick($("skip"), "skip");
onClick($("undo"), "undo");
addEventListener("keydown", (event) => {
  // The number row is read by place, since some layouts need Shift for its digits.
  const key = /^Digit\d$/.test(event.code) && !"+-".includes(event.key) ? event.code.at(-1) : event.key.toLowerCase();
  const chord = event.ctrlKey || event.metaKey || event.altKey, label = state?.classes[[...KEYS].indexOf(key)];
  if (chord ? key === "z" : key === "u" || key === "backspace") play(event, "undo");
  else if (chord || (key === " " && event.target instanceof HTMLButtonElement)) return;
  else if (key === " " || key === "s") play(event, "skip");
  else if (label !== undefined) play(event, "answer", label);
  else if (key === "+" || key === "=") look(Math.min(zoom + 1, ZOOMS.length - 1), marked);
  else if (key === "-") look(Math.max(zoom - 1, 0), marked);
  else if (key === "h") look(zoom, false);
  else return;
  event.preventDefault();
});
addEventListener("keyup", (event) => event.key.toLowerCase() === "h" && look(zoom, true));
addEventListener("blur", () => look(zoom, true));

function look(newZoom, newMarked) {
  [zoom, marked] = [newZoom, newMarked];
  draw();
}

exchange();
