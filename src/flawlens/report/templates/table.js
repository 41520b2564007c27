// A table that sorts, filters and pages. Only the rows of one page exist in the document.

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function formatted(value) {
  if (typeof value !== "number") return value ?? "";
  if (Math.abs(value) >= 1e4) return Math.round(value).toLocaleString("en").replaceAll(",", "\u202f");
  return Number.isInteger(value) || Math.abs(value) >= 100 ? String(Math.round(value)) : value.toPrecision(3);
}

const collator = new Intl.Collator(undefined, { numeric: true });

/** `columns` are {key, heading}; `cells[key](row, position)` draws a cell of its own; `link(row)` gives a row's action, if any. */
function buildTable(parent, columns, rows, { cells, link }) {
  const numeric = new Set(columns.filter(({ key }) => rows.some((row) => typeof row[key] === "number")).map(({ key }) => key));
  const texts = Object.keys(rows[0]).filter((key) => rows.some((row) => typeof row[key] === "string"));
  const classOf = (key) => (numeric.has(key) ? "number" : key);
  let order = rows, page = 0;

  const restart = () => { page = 0; show(); };
  const search = element("input", { type: "search", placeholder: "Filter by text", ariaLabel: "Filter by text", oninput: restart });
  const measure = element("select", { ariaLabel: "Measure to filter by", onchange: restart },
    ...columns.filter(({ key }) => numeric.has(key) && key !== "number").map(({ key, heading }) => new Option(heading, key)));
  const least = element("input", { type: "number", step: "any", placeholder: "at least", ariaLabel: "At least", style: "width:100px", oninput: restart });
  const length = element("select", { ariaLabel: "Rows per page", onchange: restart }, ...[15, 100, 1000].map((n) => new Option(`${n} rows`, n)));
  const turn = (step, label) => element("button", { onclick: () => { page += step; show(); }, ariaLabel: label }, step < 0 ? "‹" : "›");
  const back = turn(-1, "Previous page"), on = turn(1, "Next page");
  const count = element("span", { className: "muted push" });
  const body = element("tbody");
  const headings = columns.map(({ key, heading }, at) =>
    element("th", { className: classOf(key) }, heading ? element("button", { onclick: () => sort(key, headings[at]) }, heading) : ""));
  const bar = element("div", { className: "bar", hidden: rows.length < 6 },
    element("span", { className: "controls" }, search, element("span", { className: "group" }, measure, least)), count,
    element("span", { className: "controls" }, length, element("span", { className: "group" }, back, on)));
  parent.append(bar, element("div", { className: "scroll" },
    element("table", {}, element("thead", {}, element("tr", {}, ...headings)), body)));

  function sort(key, heading) {
    const descending = heading.ariaSort ? heading.ariaSort === "ascending" : numeric.has(key);
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.ariaSort = descending ? "descending" : "ascending";
    const compare = numeric.has(key) ? (a, b) => a - b : collator.compare;
    order = [...rows].sort((a, b) =>
      a[key] == null || b[key] == null ? (a[key] == null) - (b[key] == null) : compare(a[key], b[key]) * (descending ? -1 : 1));
    restart();
  }

  function show() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const kept = order.filter((row) =>
      (least.value === "" || (row[measure.value] ?? -Infinity) >= least.valueAsNumber) &&
      words.every((word) => texts.some((key) => row[key]?.toLowerCase().includes(word))));
    const first = page * length.value, last = Math.min(first + +length.value, kept.length);
    body.replaceChildren(...kept.slice(first, last).map((row, position) => {
      const onclick = link(row);
      const linked = onclick && { className: "linked", tabIndex: 0, onclick, onkeydown: ({ key }) => { if (key === "Enter") onclick(); } };
      return element("tr", linked || {},
        ...columns.map(({ key }) => element("td", { className: classOf(key) }, cells[key]?.(row, position) ?? formatted(row[key]))));
    }));
    count.textContent = `${kept.length ? `${formatted(first + 1)}–${formatted(last)}` : 0} of ${formatted(kept.length)}` +
      (kept.length < rows.length ? `, filtered from ${formatted(rows.length)}` : "");
    back.disabled = !page;
    on.disabled = last >= kept.length;
  }
  // Paper has no next page to click, and a record must hold every verdict.
  if (columns.some(({ key }) => key === "verdict")) addEventListener("beforeprint", () => {
    if (rows.length <= length.value) return;
    const before = [length.value, page];
    parent.classList.add("whole");
    length.value = 1000;
    restart();
    addEventListener("afterprint", () => { parent.classList.remove("whole"); [length.value, page] = before; show(); }, { once: true });
  });
  show();
}
