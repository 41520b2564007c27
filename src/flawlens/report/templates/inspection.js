// The viewer, and the tables that point into it.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const BOX = ["x_min", "y_min", "x_max", "y_max"];
const TONES = { review: "warning", error: "error", reject: "error", accept: "good" };

const tables = Object.fromEntries(Object.entries(data.tables).map(([name, { keys, headings, rows }]) => [name, {
  columns: keys.map((key, at) => ({ key, heading: headings[at] })).filter(({ key }) => ![...BOX, "z_min", "z_max", "remark"].includes(key) && !/^touches_[xyz]/.test(key)),
  rows: rows.map((cells) => {
    const row = Object.fromEntries(keys.map((key, at) => [key, cells[at]]));
    return "image" in row ? Object.assign(row, { index: row.image, image: data.names[row.image] }) : row;
  }),
}]));

const colourOf = (number) => data.colours[data.classes[number]];
const boxOf = (finding) => BOX.map((key) => finding[key]);
const badge = (verdict) => element("span", { className: `badge ${TONES[verdict] ?? ""}` }, verdict);
const hasView = (index) => Boolean(byId(`view-${index}`));
const loadView = (index) => decoded(JSON.parse(byId(`view-${index}`).textContent));

const viewer = { mode: "overlay" };

/** A strip gets more height once it is zoomed into. */
function canvasSize(zoomed = viewer.camera) {
  const [, , width, height] = viewer.view.pictures[0].box;
  const across = byId("picture").clientWidth;
  return [across, Math.min(Math.max((across * height) / width, zoomed ? 420 : 100), 720, Math.max(innerHeight - 180, 320))];
}

function drawPicture() {
  const { view, mode, selected } = viewer;
  const size = canvasSize();
  const whole = fitting(view.pictures[0].box, size);
  const camera = viewer.camera ?? whole;
  const drawing = new Drawing(byId("picture"), size, camera);
  // Close-ups add detail only once the reduced picture is being enlarged.
  const pictures = camera.zoom > Math.max(whole.zoom, view.scale) ? view.pictures : view.pictures.slice(0, 1);
  pictures.forEach((layers) => drawing.picture(layers, mode, colourOf));
  if (mode === "overlay") {
    drawing.outlines(view, colourOf);
    const tiny = viewer.findings.filter((f) => Math.max(f.x_max - f.x_min, f.y_max - f.y_min) * camera.zoom < 5);
    if (tiny.length <= 60) tiny.forEach((finding) => drawing.mark(boxOf(finding), data.colours[finding.class]));
    view.faults.forEach(([kind, , ...box]) => drawing.mark(box, themed(kind)));
  }
  if (selected) drawing.mark(selected, "#fff");
  drawing.scaleBar(view.spacing);
}

function drawCloseUps() {
  const { view, mode } = viewer;
  byId("close-ups").replaceChildren(...view.closeUps.map(({ mark: [kind, number, ...box], box: around }, at) => {
    const canvas = element("canvas"), size = [150, 150];
    const drawing = new Drawing(canvas, size, fitting(around, size));
    drawing.picture(view.pictures[view.scale < 1 ? at + 1 : 0], mode, colourOf);
    if (mode === "overlay") drawing.outlines({ ...view, zones: [] }, colourOf);
    if (kind !== "finding" && mode === "overlay") drawing.mark(box, themed(kind));
    drawing.scaleBar(view.spacing);
    const finding = kind !== "missed" && viewer.findings.find((f) => `${boxOf(f)}` === `${box}`);
    const area = finding ? `, ${formatted(finding.area_mm2 ?? finding.area_px)}\u00a0${view.spacing ? "mm²" : "px"}` : "";
    const caption = `${{ finding: "", breach: "Decides: ", missed: "Missed: ", false: "False call: " }[kind]}${data.classes[number]}${area}`;
    return element("button", { onclick: () => select(box, finding, true) }, canvas, caption);
  }));
}

function setMode(mode) {
  viewer.mode = mode;
  for (const button of byId("modes").children) button.ariaPressed = button.value === mode;
  for (const legend of document.querySelectorAll("[data-mode]")) legend.hidden = legend.dataset.mode !== mode;
  drawPicture();
  drawCloseUps();
}

function spelledOut(row, columns) {
  const measures = columns.filter(({ key }) => typeof row[key] === "number");
  return [element("b", {}, row.class), ...measures.map(({ key, heading }) => ` · ${heading} ${formatted(row[key])}`)];
}

function select(box, finding, zoomIn) {
  viewer.selected = box;
  byId("selection").hidden = !finding;
  if (finding) byId("selection").replaceChildren(...spelledOut(finding, tables.findings.columns));
  if (zoomIn) {
    const [left, top, right, bottom] = box, margin = 20 + 0.1 * Math.max(right - left, bottom - top);
    viewer.camera = fitting([left - margin, top - margin, right - left + 2 * margin, bottom - top + 2 * margin], canvasSize(true));
  }
  drawPicture();
}

async function open(index, finding) {
  viewer.index = index;
  const view = await loadView(index);
  if (viewer.index !== index) return;
  Object.assign(viewer, { view, camera: null, selected: null, findings: tables.findings.rows.filter((f) => f.index === index) });
  const image = tables.images.rows[index], [, , width, height] = view.pictures[0].box;
  byId("viewer-name").textContent = image.image;
  byId("viewer-verdict").replaceChildren(badge(image.verdict));
  byId("viewer-place").textContent = `${data.shown.indexOf(index) + 1} of ${data.shown.length}`;
  Object.assign(byId("viewer-reason"), { textContent: image.remark, hidden: !image.remark });
  const labelled = image.true_class ? `, labelled ${image.true_class}` : "";
  const outcome = "findings" in image ? `${formatted(image.findings)} finding${image.findings === 1 ? "" : "s"}` : `${image.class} with ${formatted(image.score)}${labelled}`;
  const faults = (image.missed ?? 0) + (image.false_calls ?? 0);
  byId("viewer-detail").textContent = `${width} × ${height} px, ${outcome}.` +
    (view.scale < 1 ? ` The picture is reduced to ${formatted(Math.ceil(100 * view.scale))}%, the close-ups are not.` : "") +
    (faults > view.faults.length ? ` The largest ${view.faults.length} of ${faults} misses and false calls are marked.` : "");
  if (byId("unlabelled")) byId("unlabelled").hidden = !view.pictures[0].unlabelled;
  byId("stage").className = width < 2 * height ? "beside" : "";
  byId("profile").hidden = !view.profile;
  byId("profile-chart").innerHTML = view.profile;
  byId("profile-measures").replaceChildren(...tables.bands.rows.filter((band) => band.index === index).map((band) =>
    element("div", {}, ...spelledOut(band, tables.bands.columns.filter(({ key }) => key.startsWith("width"))))));
  byId("selection").hidden = true;
  setMode(viewer.mode);
  if (finding) select(boxOf(finding), finding, true);
}

/** The image point under the pointer, with the camera in use. */
function pointed(event) {
  const size = canvasSize(), camera = viewer.camera ?? fitting(viewer.view.pictures[0].box, size);
  const offset = event ? [event.offsetX - size[0] / 2, event.offsetY - size[1] / 2] : [0, 0];
  return { x: camera.x + offset[0] / camera.zoom, y: camera.y + offset[1] / camera.zoom, camera };
}

function zoom(factor, event) {
  const { x, y, camera } = pointed(event);
  const zoom = Math.min(camera.zoom * factor, 40), kept = camera.zoom / zoom;
  viewer.camera = { x: x + (camera.x - x) * kept, y: y + (camera.y - y) * kept, zoom };
  if (zoom < 1.01 * fitting(viewer.view.pictures[0].box, canvasSize()).zoom) viewer.camera = null;
  drawPicture();
}

function startViewer() {
  const picture = byId("picture");
  const onButton = (id, action) => (byId(id).onclick = ({ target }) => target.value && action(target.value));
  onButton("modes", setMode);
  onButton("zooms", (factor) => zoom(+factor));
  onButton("steps", (step) => open(data.shown.at((data.shown.indexOf(viewer.index) + +step) % data.shown.length)));
  picture.ondblclick = (event) => zoom(2.5, event);
  picture.onwheel = (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoom(event.deltaY < 0 ? 1.25 : 0.8, event);
  };
  let dragged = 0;
  picture.onpointerdown = (event) => { dragged = 0; picture.setPointerCapture(event.pointerId); };
  picture.onpointermove = ({ buttons, movementX, movementY }) => {
    if (!buttons || !viewer.camera) return;
    dragged += Math.hypot(movementX, movementY);
    viewer.camera.x -= movementX / viewer.camera.zoom;
    viewer.camera.y -= movementY / viewer.camera.zoom;
    drawPicture();
  };
  picture.onclick = (event) => {
    if (dragged > 4) return;
    const { x, y, camera } = pointed(event), reach = 6 / camera.zoom;
    // Findings run from large to small, and a small one may lie inside the box of a large one.
    const finding = viewer.findings.findLast((f) => f.x_min - reach < x && x < f.x_max + reach && f.y_min - reach < y && y < f.y_max + reach);
    select(finding && boxOf(finding), finding, false);
  };
  onresize = () => viewer.view && drawPicture();
  open(data.shown[0]);
}

const whenVisible = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) if (isIntersecting) { whenVisible.unobserve(target); target.fill(); }
});

function thumbnail({ index }, position) {
  if (!hasView(index)) return "";
  const canvas = element("canvas", { style: "width:160px;height:20px" });
  canvas.fill = async () => {
    const view = await loadView(index), [layers] = view.pictures, [, , width, height] = layers.box;
    const scale = Math.min(160 / width, 72 / height), size = [width * scale, Math.max(height * scale, 2)];
    canvas.style = `width:${size[0]}px;height:${size[1]}px`;
    const drawing = new Drawing(canvas, size, fitting(layers.box, size));
    drawing.picture(layers, "overlay", colourOf);
    drawing.outlines({ boxes: view.boxes }, colourOf);
  };
  // A printed page is never scrolled, so only the rows of a very long table wait until they are seen.
  if (position < 100) canvas.fill(); else whenVisible.observe(canvas);
  return canvas;
}

if (data.shown.length) {
  startViewer();
  tables.images.columns.splice(1, 0, { key: "thumbnail" });
}
for (const [name, { columns, rows }] of Object.entries(tables).filter(([, { rows }]) => rows.length)) {
  buildTable(byId(name).querySelector(".table"), columns, rows, {
    cells: {
      thumbnail,
      image: (row) => element("span", {}, row.image, element("small", {}, row.remark ?? "")),
      touches_border: (row) => (row.touches_border ? "yes" : "no"),
      verdict: (row) => badge(row.verdict),
      verdict_by_labels: (row) => row.verdict_by_labels && badge(row.verdict_by_labels),
      class: (row) => Object.hasOwn(data.colours, row.class)
        ? element("span", { style: "white-space:nowrap" }, element("i", { className: "swatch", style: `background:${data.colours[row.class]}` }), row.class)
        : null,
    },
    link: (row) => hasView(row.index) && (() => {
      open(row.index, name === "findings" && row);
      byId("viewer").scrollIntoView({ behavior: "smooth" });
    }),
  });
}
