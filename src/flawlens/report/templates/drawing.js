// Draws any part of a view onto a canvas. Outlines are made at screen resolution, so they stay thin at every zoom.

const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** Replace every data URI in `value` by its decoded image. */
async function decoded(value) {
  if (typeof value === "string" && value.startsWith("data:")) {
    return new Promise((done) => {
      const image = Object.assign(new Image(), { onload: () => done(image), src: value });
    });
  }
  if (value && typeof value === "object") {
    await Promise.all(Object.keys(value).map(async (key) => (value[key] = await decoded(value[key]))));
  }
  return value;
}

/** The camera (image point in the middle, screen pixels per image pixel) that fits `box` into `size`. */
function fitting([x, y, width, height], size) {
  return { x: x + width / 2, y: y + height / 2, zoom: Math.min(size[0] / width, size[1] / height) };
}

const scratch = [0, 1].map(() => document.createElement("canvas").getContext("2d"));

class Drawing {
  constructor(canvas, size, camera) {
    this.size = size;
    this.camera = camera;
    this.density = Math.max(devicePixelRatio, 1.5);
    [canvas.width, canvas.height] = size.map((length) => Math.max(1, Math.round(length * this.density)));
    this.context = canvas.getContext("2d");
  }

  /** Where a box of the image lies on the canvas. */
  place([x, y, width, height]) {
    const { camera, size, density } = this;
    const left = (x - camera.x) * camera.zoom + size[0] / 2;
    const top = (y - camera.y) * camera.zoom + size[1] / 2;
    return [left, top, width * camera.zoom, height * camera.zoom].map((length) => length * density);
  }

  paste(context, image, box) {
    const place = this.place(box);
    context.imageSmoothingEnabled = place[2] < (context === this.context ? 4 : 1.5) * image.width;
    context.imageSmoothingQuality = "high";
    context.drawImage(image, ...place);
  }

  /** Fill a stencil with `opacity`, and outline it when `outline` gives a width. */
  stencil(image, box, colour, { opacity = 0, outline = 0 }) {
    const [shape, ring] = scratch;
    for (const { canvas } of scratch) [canvas.width, canvas.height] = [this.context.canvas.width, this.context.canvas.height];
    this.paste(shape, image, box);
    if (outline) {
      // Shrinking leaves a hairline nearly transparent; drawing it over itself makes it solid again.
      const shrunk = Math.max(0, Math.log2(image.width / this.place(box)[2]));
      for (let pass = 0; pass < 1 + 2 * shrunk; pass++) shape.drawImage(shape.canvas, 0, 0);
      const step = Math.round(outline * this.density);
      for (const [x, y] of [[step, 0], [-step, 0], [0, step], [0, -step]]) ring.drawImage(shape.canvas, x, y);
      ring.globalCompositeOperation = "destination-out";
      ring.drawImage(shape.canvas, 0, 0);
    }
    for (const [layer, alpha] of [[shape, opacity], [ring, outline && 1]].filter(([, alpha]) => alpha)) {
      layer.globalCompositeOperation = "source-in";
      layer.fillStyle = colour;
      layer.fillRect(0, 0, layer.canvas.width, layer.canvas.height);
      this.context.globalAlpha = alpha;
      this.context.drawImage(layer.canvas, 0, 0);
    }
    this.context.globalAlpha = 1;
  }

  picture(layers, mode, colourOf) {
    const { box } = layers;
    const [left, top, width, height] = this.place(box);
    const { context } = this;
    if (left > context.canvas.width || top > context.canvas.height || left + width < 0 || top + height < 0) return;
    context.save();
    context.clip(new Path2D(`M${left} ${top}h${width}v${height}h${-width}z`));
    this.paste(context, mode === "probability" ? layers.probability : layers.photo, box);
    if (mode === "probability") this.stencil(layers.uncertain, box, themed("uncertain"), { opacity: 0.8 });
    if (mode === "overlay") {
      if (layers.heat) this.stencil(layers.heat, box, themed("breach"), { opacity: 0.8 });
      if (layers.unlabelled) this.stencil(layers.unlabelled, box, themed("unlabelled"), { opacity: 0.6 });
      for (const [number, image] of Object.entries(layers.called)) {
        this.stencil(image, box, colourOf(number), { opacity: 0.25, outline: 1 });
      }
      for (const image of Object.values(layers.truth)) this.stencil(image, box, themed("truth"), { outline: 0.7 });
    }
    context.restore();
  }

  /** A detector's boxes, the labelled ones, and the zones of the rules. */
  outlines({ boxes = [], trueBoxes = [], zones = [] }, colourOf) {
    const { context, density } = this;
    const trace = (corners, colour, dashes = []) => {
      const path = new Path2D(`M${corners.map((corner) => this.place([...corner, 0, 0]).slice(0, 2)).join("L")}z`);
      context.setLineDash(dashes.map((length) => length * density));
      Object.assign(context, { strokeStyle: colour, lineWidth: 1.3 * density });
      context.stroke(path);
    };
    const around = ([, left, top, right, bottom]) => [[left, top], [right, top], [right, bottom], [left, bottom]];
    context.save();
    Object.assign(context, { font: `${12 * density}px system-ui, sans-serif`, fillStyle: themed("zone"), shadowColor: "#000", shadowBlur: 2 });
    for (const [name, corners] of zones) {
      trace(corners, themed("zone"), [7, 4]);
      const [x, y] = this.place([...corners[0], 0, 0]);
      context.fillText(name, x + 5 * density, y + 14 * density);
    }
    for (const box of trueBoxes) trace(around(box), themed("truth"), [3, 2]);
    for (const box of boxes) trace(around(box), colourOf(box[0]));
    context.restore();
  }

  /** A ring around a small box, or a frame around a large one. */
  mark([left, top, right, bottom], colour) {
    const { context, density } = this;
    const [x, y, width, height] = this.place([left, top, right - left, bottom - top]);
    const gap = 5 * density;
    context.beginPath();
    context.roundRect(x - gap, y - gap, width + 2 * gap, height + 2 * gap, 2 * gap);
    for (const [style, line] of [["#0008", 3], [colour, 1.5]]) {
      Object.assign(context, { strokeStyle: style, lineWidth: line * density });
      context.stroke();
    }
  }

  /** `spacing` is (y, x) in mm, or null. */
  scaleBar(spacing) {
    const { context, density, size } = this;
    const perScreenPixel = (spacing ? spacing[1] : 1) / this.camera.zoom;
    const longest = Math.min(140, size[0] / 2.5) * perScreenPixel;
    const decade = 10 ** Math.floor(Math.log10(longest));
    const length = [5, 2, 1].find((lead) => lead * decade <= longest * 1.0001) * decade;
    const [factor, unit] = !spacing ? [1, "px"] : length >= 1 ? [1, "mm"] : length >= 1e-3 ? [1e3, "µm"] : [1e6, "nm"];
    const label = `${+(length * factor).toPrecision(1)} ${unit}`;
    context.setTransform(density, 0, 0, density, 0, 0);
    context.font = "11px system-ui, sans-serif";
    context.fillStyle = "#000a";
    context.fillRect(4, size[1] - 22, length / perScreenPixel + context.measureText(label).width + 16, 18);
    context.fillStyle = "#fff";
    context.fillRect(9, size[1] - 15, length / perScreenPixel, 4);
    context.fillText(label, 15 + length / perScreenPixel, size[1] - 9);
    context.resetTransform();
  }
}
