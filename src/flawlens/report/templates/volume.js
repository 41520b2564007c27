// A 3D view of the flaws: cells are drawn as squares into a depth buffer, which needs no graphics card.
for (const canvas of document.querySelectorAll("canvas.turnable")) {
  const cloud = JSON.parse(canvas.dataset.cloud), { cell, box } = cloud;
  const bytes = text => Uint8Array.from(atob(text), letter => letter.charCodeAt(0));
  const points = bytes(cloud.points), palette = bytes(cloud.palette);
  const { width, height } = canvas, context = canvas.getContext("2d");
  const picture = context.createImageData(width, height);
  const depth = new Float32Array(width * height), shade = new Uint8Array(width * height);
  const centroid = cell.map((side, axis) => 4 * side * points.reduce((sum, at, i) => sum + at * (i % 4 === axis), 0) / points.length);
  let turn = -0.6, tilt = 0.5, zoom = 1, waiting = false;

  function camera() {
    const scale = 0.92 * zoom * height / Math.hypot(...box);
    const [c, s, ct, st] = [Math.cos(turn), Math.sin(turn), Math.cos(tilt), Math.sin(tilt)];
    // The first slice is on top, and seen from above it looks as it does in a viewer.
    const rows = [[c, s, 0], [-s * st, c * st, ct], [s * ct, -c * ct, st]].map(row => row.map(part => part * scale));
    // Zooming in moves the middle of the view from that of the scan to that of the flaws.
    const middle = box.map((side, axis) => centroid[axis] + (side / 2 - centroid[axis]) / Math.max(zoom, 1) ** 2);
    const dot = (row, at) => row.reduce((sum, part, axis) => sum + part * (at[axis] - middle[axis]), 0);
    return { rows, place: at => [width / 2 + dot(rows[0], at), height / 2 + dot(rows[1], at), dot(rows[2], at)] };
  }

  function drawCells({ rows, place }) {
    const [u, v, w] = rows.map(row => row.map((part, axis) => part * cell[axis]));
    const first = place(cell.map(side => side / 2));
    const [across, down] = [u, v].map(row => Math.ceil(0.9 * row.reduce((sum, part) => sum + Math.abs(part), 0)));
    depth.fill(Infinity);
    for (let i = 0; i < points.length; i += 4) {
      const x = points[i], y = points[i + 1], z = points[i + 2];
      const left = Math.round(first[0] + u[0] * x + u[1] * y + u[2] * z - across / 2);
      const top = Math.round(first[1] + v[0] * x + v[1] * y + v[2] * z - down / 2);
      const far = first[2] + w[0] * x + w[1] * y + w[2] * z;
      for (let row = Math.max(top, 0); row < Math.min(top + down, height); row++) {
        for (let at = row * width + Math.max(left, 0); at < row * width + Math.min(left + across, width); at++) {
          if (far < depth[at]) { depth[at] = far; shade[at] = points[i + 3]; }
        }
      }
    }
    return Math.max(across, down, 3);
  }

  // A pixel is darker the further it lies behind those around it, which brings out slopes and edges.
  function light(step) {
    const around = [-step, step, -step * width, step * width], data = picture.data;
    for (let at = 0; at < depth.length; at++) {
      data[4 * at + 3] = depth[at] < Infinity ? 255 : 0;
      if (depth[at] === Infinity) continue;
      let behind = 0;
      for (const offset of around) if (depth[at + offset] < depth[at]) behind += depth[at] - depth[at + offset];
      const brightness = 0.45 + 0.7 / (1 + behind / (8 * step));
      for (let part = 0; part < 3; part++) data[4 * at + part] = palette[3 * shade[at] + part] * brightness;
    }
    context.putImageData(picture, 0, 0);
  }

  function drawBox({ place }) {
    const corner = number => place(box.map((side, axis) => side * (number >> axis & 1)));
    context.globalCompositeOperation = "destination-over";
    context.strokeStyle = "#8895a3";
    context.beginPath();
    for (let number = 0; number < 8; number++) {
      for (const bit of [1, 2, 4].filter(bit => !(number & bit))) {
        context.moveTo(...corner(number).slice(0, 2));
        context.lineTo(...corner(number | bit).slice(0, 2));
      }
    }
    context.stroke();
    context.globalCompositeOperation = "source-over";
    Object.assign(context, { font: "bold 16px system-ui", fillStyle: "#1b2530", strokeStyle: "#fff" });
    for (const [label, number] of Object.entries({ 0: 0, x: 1, y: 2, z: 4 })) {
      const [x, y] = corner(number);
      context.strokeText(label, x + 4, y - 4);
      context.fillText(label, x + 4, y - 4);
    }
  }

  function draw() {
    const view = camera();
    light(drawCells(view));
    drawBox(view);
    waiting = false;
  }

  function move(right, down, closer) {
    turn += right;
    tilt = Math.min(Math.max(tilt + down, -Math.PI / 2), Math.PI / 2);
    zoom = Math.min(Math.max(zoom * closer, 0.5), 6);
    if (!waiting) requestAnimationFrame(draw);
    waiting = true;
  }

  const keys = {
    ArrowLeft: [-0.1, 0, 1], ArrowRight: [0.1, 0, 1], ArrowUp: [0, -0.1, 1], ArrowDown: [0, 0.1, 1],
    "+": [0, 0, 1.2], "-": [0, 0, 1 / 1.2],
  };
  canvas.onpointerdown = event => canvas.setPointerCapture(event.pointerId);
  canvas.onpointermove = event => { if (event.buttons) move(event.movementX / 150, event.movementY / 150, 1); };
  canvas.onkeydown = event => { if (keys[event.key] && !event.ctrlKey) { event.preventDefault(); move(...keys[event.key]); } };
  canvas.onwheel = event => {
    if (event.shiftKey) { event.preventDefault(); move(0, 0, Math.exp(-(event.deltaY || event.deltaX) / 500)); }
  };
  draw();
}
