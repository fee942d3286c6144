// Identifies the points of the figures, and marks one subject in all of them.
// The figures are images; `pkvpc.rendering.page_points` says where their points are, and whose.
const REACH = { mouse: 12, touch: 22 }; // pixels within which a point counts as pointed at
const stages = []; // each image that has points, with what is laid over it
let marked = null;

async function inflate(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

function once(make) {
  let value;
  return () => (value ??= make());
}

// A panel's columns are split only when they are first needed.
function readPanel(panel, columns) {
  const places = ({ places, value, log, at, slope }) => once(() => places === undefined
    ? Float32Array.from(columns[panel.values[value][1]](), (text) => at + slope * (log ? Math.log(text) : text))
    : Float32Array.from(columns[places](), (text) => text / 1e4));
  const values = panel.values.map(([label, column]) => [label, columns[column]]);
  return { ...panel, ids: columns[panel.id], x: places(panel.x), y: places(panel.y), values };
}

function nearest({ image, panels }, event) {
  const box = image.getBoundingClientRect();
  let best = null;
  let least = (REACH[event.pointerType] ?? REACH.mouse) ** 2;
  for (const panel of panels) {
    const [x, y] = [panel.x(), panel.y()];
    for (let row = 0; row < x.length; row++) {
      const distance = (box.left + x[row] * box.width - event.clientX) ** 2
        + (box.top + y[row] * box.height - event.clientY) ** 2;
      if (distance < least) [best, least] = [{ panel, row }, distance];
    }
  }
  return best;
}

function ring({ panel, row }, className) {
  const mark = element("i", { className });
  Object.assign(mark.style, { left: `${100 * panel.x()[row]}%`, top: `${100 * panel.y()[row]}%` });
  return mark;
}

function point(stage, at) {
  const { image, pointer } = stage;
  stage.at = at;
  image.style.cursor = at ? "pointer" : "";
  if (!at) return pointer.replaceChildren();
  const { panel, row } = at;
  const known = panel.values.filter(([, column]) => column()[row] !== "");
  const tip = element("span", { className: "pk-tip" },
    element("b", {}, `ID ${panel.ids()[row]}`),
    ...(panel.title && !panel.box ? [element("small", {}, panel.title)] : []),
    ...known.map(([label, column]) => element("span", {}, `${label}: ${column()[row]}`)));
  pointer.replaceChildren(ring(at, "pk-ring"), tip);
  const [x, y] = [panel.x()[row] * image.width, panel.y()[row] * image.height];
  const left = Math.max(0, Math.min(x - tip.offsetWidth / 2, image.width - tip.offsetWidth));
  const top = y > tip.offsetHeight + 12 ? y - tip.offsetHeight - 12 : y + 14;
  Object.assign(tip.style, { left: `${left}px`, top: `${top}px` });
}

// Left and right go along a panel, up and down through its values, and the page keys to another.
function step({ panels, at }, key) {
  const turn = { PageUp: -1, PageDown: 1 }[key];
  if (!at || turn) {
    const panel = at ? panels.at((panels.indexOf(at.panel) + turn) % panels.length) : panels[0];
    return { panel, row: panel.y().reduce((top, y, row, all) => (y < all[top] ? row : top), 0) };
  }
  const places = /Left|Right/.test(key) ? at.panel.x() : at.panel.y();
  const order = [...places.keys()].sort((a, b) => places[a] - places[b]);
  return { ...at, row: order.at((order.indexOf(at.row) + (/Left|Up/.test(key) ? -1 : 1)) % order.length) };
}

function drawMarks({ panels, marks }) {
  const rings = [];
  for (const panel of marked === null ? [] : panels) {
    panel.ids().forEach((id, row) => id === marked && rings.push(ring({ panel, row }, "pk-mark")));
  }
  marks.replaceChildren(...rings);
}

// The subject's own panels, cut from the report's figures: one for each set of samples.
function individualFits() {
  const fits = new Map();
  for (const { image, panels, figure } of stages.filter((stage) => stage.figure)) {
    for (const panel of panels.filter((each) => each.box && each.ids()[0] === marked)) {
      const samples = panel.values.map(([, column]) => column()).join();
      if (fits.has(samples)) continue;
      const [left, top, width, height] = panel.box.map((part, n) => part * (n % 2 ? image.naturalHeight : image.naturalWidth));
      const caption = image.ariaLabel ?? image.alt;
      const canvas = element("canvas", { width, height, role: "img", ariaLabel: `ID ${marked} in ${caption}` });
      canvas.getContext("2d").drawImage(image, left, top, width, height, 0, 0, width, height);
      fits.set(samples, element("a", { href: `#${figure.id}`, title: caption }, canvas));
    }
  }
  return [...fits.values()];
}

const chooser = element("input", { type: "search", placeholder: "Mark a subject", ariaLabel: "ID of a subject to mark" });
const card = element("div", { role: "status" });
const dock = element("aside", { id: "pk-subject", ariaLabel: "Marked subject" }, card, chooser);

function mark(id) {
  marked = id;
  chooser.value = id ?? "";
  stages.forEach(drawMarks);
  if (id === null) return card.replaceChildren();
  const n = stages.filter((stage) => stage.figure && stage.marks.children.length).length;
  const fits = individualFits();
  const found = n ? `is marked in ${n} figure${n > 1 ? "s" : ""}.` : "is in no figure.";
  const clear = element("button", { type: "button", onclick: () => mark(null) }, "Clear");
  const lacking = n && !fits.length ? " This page has no individual fit of it." : "";
  card.replaceChildren(element("p", {}, clear, element("b", {}, `ID ${id}`), ` ${found}${lacking}`), ...fits);
}

// The listeners capture, so that a click on a point does not also enlarge the figure or close it.
function addStage(image, panels, figure) {
  const [marks, pointer] = [element("span"), element("span", { role: "status" })];
  const layer = element("span", { className: "pk-layer" }, marks, pointer);
  const stage = { image, panels, figure, marks, pointer };
  image.after(layer);
  image.parentElement.classList.add("pk-stage");
  new ResizeObserver(() => Object.assign(layer.style, {
    left: `${image.offsetLeft}px`, top: `${image.offsetTop}px`, width: `${image.width}px`, height: `${image.height}px`,
  })).observe(image.parentElement);
  const choose = (event) => {
    if (!stage.at) return;
    event.preventDefault();
    event.stopImmediatePropagation();
    const id = stage.at.panel.ids()[stage.at.row];
    mark(id === marked ? null : id);
  };
  image.tabIndex = 0;
  image.ariaDescription = "Arrow keys go from point to point, and Enter marks the subject.";
  image.addEventListener("pointermove", (event) => point(stage, nearest(stage, event)));
  image.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && point(stage, null));
  image.addEventListener("blur", () => point(stage, null));
  image.addEventListener("click", (event) => {
    point(stage, nearest(stage, event));
    choose(event);
  }, true);
  image.addEventListener("keydown", (event) => {
    if (event.key === "Enter") return choose(event);
    if (event.key === "Escape" && stage.at) {
      event.stopPropagation();
      point(stage, null);
    } else if (stage.panels.length && (/^Arrow/.test(event.key) || (stage.at && /^Page/.test(event.key)))) {
      point(stage, step(stage, event.key));
    } else return;
    event.preventDefault();
  }, true);
  stages.push(stage);
  return stage;
}

// The enlarged image has the points of the figure that it shows.
function followViewer(viewer) {
  let enlarged;
  new MutationObserver(() => {
    const image = viewer.querySelector("img");
    if (!viewer.open || !image) return;
    if (!enlarged) {
      viewer.appendChild(element("div")).append(image);
      enlarged = addStage(image, [], null);
    }
    enlarged.panels = stages.find((stage) => stage.figure && stage.image.src === image.src)?.panels ?? [];
    point(enlarged, null);
    drawMarks(enlarged);
  }).observe(viewer, { attributeFilter: ["open"] });
}

async function identifyPoints() {
  const packed = document.getElementById("pk-points");
  if (!packed) return;
  const { figures, columns } = JSON.parse(packed.textContent);
  const texts = (await Promise.all(columns.map(inflate))).flat();
  const split = texts.map((text) => once(() => text.split("\n")));
  for (const [name, panels] of Object.entries(figures)) {
    const figure = document.getElementById(`fig-${name}`);
    const image = figure?.querySelector("img");
    if (image && !panels) {
      figure.append(element("p", { className: "pk-note" }, "This figure has too many points to identify them here."));
    } else if (image && panels.length) {
      addStage(image, panels.map((panel) => readPanel(panel, split)), figure);
    }
  }
  chooser.addEventListener("change", () => mark(chooser.value.trim().replace(/^ID\s*/i, "") || null));
  const viewer = document.getElementById("pk-viewer");
  document.addEventListener("keydown", (event) => event.key === "Escape" && !viewer.open && mark(null));
  document.body.append(dock);
  followViewer(viewer);
}

document.addEventListener("DOMContentLoaded", identifyPoints);
