"use strict";

// Draws the resume page's timelines, from what `timeline_data` in programs.py returns.
//
// A timeline may have far more entries than the screen has room for. Neighbours then share a
// column and ranks share a lane, and a mark shows the worst of its entries, so no failure is hidden.
// A user's text only ever reaches the page as `textContent`.

const WORST_FIRST = ["wrong", "crash", "hang", "error", "skip", "pass"];
const MOST_LANES = 16;
const ROWS_A_PAGE = 100;
// These are in pixels.
const LABEL_WIDTH = 76; // It grows if a lane's label needs more.
const NARROWEST_COLUMN = 11;
const WIDE_COLUMN = 150; // It has room for a call and its path.
const LETTER_WIDTH = 7;

const isFailing = (entry) => entry.verdict !== "pass" && entry.verdict !== "skip";
const grouped = (number) => number.toLocaleString("en-US");
const pathOf = (entry) => (entry.call === "end" ? "" : entry.path || "{out}");
const methodOf = (entry) => (entry.wasRun ? "run" : "inferred");

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

// Returns the first entry with the worst verdict, and prefers one that was run.
function worstOf(entries) {
  const order = (entry) => 2 * WORST_FIRST.indexOf(entry.verdict) + (entry.wasRun ? 0 : 1);
  return entries.reduce((worst, entry) => (order(entry) < order(worst) ? entry : worst));
}

function describe(entry) {
  const place = entry.byte ? `${grouped(entry.byte)} byte${entry.byte > 1 ? "s" : ""} into` : "before";
  const moment = entry.call === "end"
    ? "at the end of the run"
    : `rank ${entry.rank}, ${place} ${entry.call} ${pathOf(entry)}`;
  const resumed = entry.resumedAt === null ? "" : `, resumed at step ${entry.resumedAt}`;
  return `${entry.verdict} (${methodOf(entry)}): ${moment}, after step ${entry.step}${resumed}`;
}

// Returns each run of equal values as its value, its first index and the index after its last.
function spansOf(values) {
  const spans = [];
  values.forEach((value, index) => {
    if (index > 0 && values[index - 1] === value) spans.at(-1).end += 1;
    else spans.push({ value, start: index, end: index + 1 });
  });
  return spans;
}

// Returns the lanes' labels, and a map from a rank to the index of its lane.
function lanesOf(entries) {
  const callers = new Set(entries.filter((entry) => entry.call !== "end").map((entry) => entry.rank));
  const ranks = callers.size ? [...callers].sort((a, b) => a - b) : [0];
  const size = Math.ceil(ranks.length / MOST_LANES);
  const labels = [];
  for (let start = 0; start < ranks.length; start += size) {
    const own = ranks.slice(start, start + size);
    labels.push(own.length > 1 ? `ranks ${own[0]}–${own.at(-1)}` : `rank ${own[0]}`);
  }
  return { labels, laneOf: new Map(ranks.map((rank, index) => [rank, Math.floor(index / size)])) };
}

// Lists entries a page at a time, and only while it is open.
class MomentTable {
  constructor(root) {
    this.root = root;
    this.filter = root.querySelector("select");
    this.entries = [];
    this.page = 0;
    root.addEventListener("toggle", () => this.turnTo(this.page));
    this.filter.addEventListener("change", () => this.turnTo(0));
    root.querySelector(".previous").addEventListener("click", () => this.turnTo(this.page - 1));
    root.querySelector(".next").addEventListener("click", () => this.turnTo(this.page + 1));
  }

  list(entries) {
    this.entries = entries;
    this.turnTo(0);
  }

  turnTo(page) {
    this.page = page;
    if (!this.root.open) return;
    const wanted = { all: () => true, failing: isFailing, run: (entry) => entry.wasRun };
    const entries = this.entries.filter(wanted[this.filter.value]);
    const start = page * ROWS_A_PAGE;
    const shown = entries.slice(start, start + ROWS_A_PAGE);
    this.root.querySelector("tbody").replaceChildren(...shown.map(MomentTable.row));
    this.root.querySelector(".previous").disabled = page === 0;
    this.root.querySelector(".next").disabled = start + shown.length >= entries.length;
    this.root.querySelector(".place").textContent = shown.length
      ? `${grouped(start + 1)} to ${grouped(start + shown.length)} of the ${grouped(entries.length)} in view`
      : "none in view";
  }

  static row(entry) {
    const row = element("tr", isFailing(entry) ? `failing ${entry.verdict}` : "");
    const cells = [
      grouped(entry.index + 1), entry.verdict, methodOf(entry), entry.step,
      entry.call === "end" ? "" : entry.rank, entry.call, pathOf(entry),
      entry.byte ? grouped(entry.byte) : "", entry.resumedAt ?? "", grouped(entry.moments),
    ];
    row.append(...cells.map((text) => element("td", "", text)));
    return row;
  }
}

class Timeline {
  constructor(root) {
    const { entries, stretches } = JSON.parse(root.dataset.timeline);
    this.entries = entries.map(([rank, call, path, byte, step, moments, verdict, wasRun, resumedAt], index) => (
      { index, rank, call, path, byte, step, moments, verdict, wasRun, resumedAt }));
    stretches.forEach(([start, end], number) => {
      for (const entry of this.entries.slice(start, end)) entry.stretch = number;
    });
    this.lanes = lanesOf(this.entries);
    this.labelWidth = Math.max(LABEL_WIDTH, ...this.lanes.labels.map((label) => label.length * LETTER_WIDTH));
    this.grid = root.querySelector(".lanes");
    this.readout = root.querySelector(".readout");
    this.zoomOutButton = root.querySelector(".zoom-out");
    this.table = new MomentTable(root.querySelector(".moments"));
    this.views = []; // Each is the entries that one level of zoom shows. The last is on the screen.
    this.zoomTo(this.entries);

    this.grid.addEventListener("keydown", (event) => this.press(event));
    this.grid.addEventListener("focus", () => this.select(this.current ?? this.firstWorstColumn()));
    this.zoomOutButton.addEventListener("click", () => this.zoomOut());
    for (const button of root.querySelectorAll("[data-stretch]")) {
      button.addEventListener("click", () => {
        const [start, end] = stretches[button.dataset.stretch];
        this.views.length = 1;
        this.zoomTo(this.entries.slice(Math.max(start - 1, 0), end + 1)); // With its two neighbours.
      });
    }
    window.addEventListener("resize", () => this.grid.clientWidth !== this.width && this.draw());
  }

  zoomTo(entries) {
    this.views.push(entries);
    this.table.list(entries);
    this.draw();
  }

  zoomOut() {
    if (this.views.length > 1) this.zoomTo(this.views.splice(-2)[0]);
  }

  zoomInto(column) {
    if (this.columns[column].length === 1) return;
    // Take in as many neighbours as fit without sharing columns.
    const spare = Math.floor(Math.max(this.mostColumns - this.columns[column].length, 0) / 2);
    const start = Math.max(this.columns[column][0].index - spare, 0);
    const worst = worstOf(this.columns[column]);
    this.zoomTo(this.entries.slice(start, this.columns[column].at(-1).index + 1 + spare));
    this.select(this.columns.findIndex((entries) => entries.includes(worst)));
  }

  firstWorstColumn() {
    const worst = worstOf(this.views.at(-1));
    return this.columns.findIndex((entries) => entries.includes(worst));
  }

  press(event) {
    const last = this.columns.length - 1;
    const column = this.current ?? 0;
    const moves = { ArrowLeft: Math.max(column - 1, 0), ArrowRight: Math.min(column + 1, last), Home: 0, End: last };
    if (event.key in moves) this.select(moves[event.key]);
    else if (event.key === "Enter") this.zoomInto(column);
    else if (event.key === "Escape") this.zoomOut();
    else return;
    event.preventDefault();
  }

  select(column) {
    this.current = column;
    this.grid.querySelectorAll(".column").forEach((each, index) => each.classList.toggle("current", index === column));
    const entries = this.columns[column];
    const merged = `${grouped(entries.length)} marks, ${grouped(entries.filter(isFailing).length)} failing. The worst is `;
    this.readout.textContent = (entries.length > 1 ? merged : "") + describe(worstOf(entries));
    this.readout.classList.remove("idle");
  }

  draw() {
    const entries = this.views.at(-1);
    this.width = this.grid.clientWidth;
    this.mostColumns = Math.max(Math.floor((this.width - this.labelWidth) / NARROWEST_COLUMN), 4);
    const size = Math.ceil(entries.length / this.mostColumns);
    this.columns = [];
    for (let start = 0; start < entries.length; start += size) this.columns.push(entries.slice(start, start + size));
    this.columnWidth = (this.width - this.labelWidth) / this.columns.length;
    this.current = undefined;

    this.grid.style.gridTemplateColumns = `${this.labelWidth}px repeat(${this.columns.length}, minmax(0, 1fr))`;
    this.grid.style.gridTemplateRows = `auto ${entries.some(isFailing) ? 20 : 0}px`;
    this.grid.replaceChildren();
    // From the top, the rows hold the steps, the stretches' names, the lanes, the resumed steps and the calls.
    const firstLane = 2;
    const afterLanes = firstLane + this.lanes.labels.length;
    const worst = this.columns.map(worstOf);
    this.drawStretches(worst, firstLane - 1, afterLanes);
    this.drawSpans("after step", this.columns.map((column) => column[0].step), 0);
    this.drawLanes(firstLane);
    this.drawSpans("resumed at", worst.map((entry) => entry.resumedAt ?? "–"), afterLanes);
    if (size === 1) this.drawCalls(afterLanes + 1);
    this.columns.forEach((_, column) => {
      const target = element("div", size > 1 ? "column merged" : "column");
      target.addEventListener("pointerenter", () => this.select(column));
      target.addEventListener("click", () => this.zoomInto(column));
      this.place(target, 0, column, afterLanes + 2);
    });

    const zoomed = this.views.length > 1;
    const part = `Marks ${grouped(entries[0].index + 1)} to ${grouped(entries.at(-1).index + 1)} of ${grouped(this.entries.length)}. `;
    this.readout.textContent = (zoomed ? part : "") + (size > 1
      ? `Each column shows the worst of ${grouped(size)} marks. Click one to zoom in.`
      : "Point at a mark, or use the arrow keys, for its details.");
    this.readout.classList.add("idle");
    this.zoomOutButton.hidden = !zoomed;
  }

  // Rows and columns count from 0, and the ends are exclusive. Column -1 holds the labels.
  place(item, row, column, rowEnd = row + 1, columnEnd = column + 1) {
    item.style.gridArea = `${row + 1} / ${column + 2} / ${rowEnd + 1} / ${columnEnd + 2}`;
    this.grid.append(item);
  }

  fits(text, span) {
    return String(text).replace("…", "...").length * LETTER_WIDTH + 3 <= (span.end - span.start) * this.columnWidth;
  }

  drawStretches(worst, row, rowEnd) {
    for (const span of spansOf(worst.map((entry) => entry.stretch))) {
      if (span.value === undefined) continue;
      const { verdict } = worst[span.start];
      const name = [`#${span.value + 1} ${verdict}`, `#${span.value + 1}`].find((text) => this.fits(text, span));
      this.place(element("div", `band ${verdict}`, name), row, span.start, rowEnd, span.end);
    }
  }

  // A number that is cut short would read as another. Where one lacks room, it covers the next spans.
  drawSpans(label, values, row) {
    this.place(element("div", "row-label", label), row, -1);
    const spans = [];
    for (const span of spansOf(values)) {
      const last = spans.at(-1);
      if (!last || this.fits(last.value, last)) spans.push(span);
      else Object.assign(last, { end: span.end, value: `${last.first ??= last.value}…` });
    }
    for (const span of spans) {
      const item = element("div", this.fits(span.value, span) ? "span" : "span unlabelled", span.value);
      this.place(item, row, span.start, row + 1, span.end);
    }
  }

  drawLanes(firstRow) {
    const { labels, laneOf } = this.lanes;
    labels.forEach((label, lane) => {
      this.place(element("div", "row-label", label), firstRow + lane, -1);
      this.place(element("div", "lane"), firstRow + lane, 0, firstRow + lane + 1, this.columns.length);
      this.columns.forEach((entries, column) => {
        // The end of the run belongs to every rank.
        const own = entries.filter((entry) => entry.call === "end" || laneOf.get(entry.rank) === lane);
        if (!own.length) return;
        const entry = worstOf(own);
        const letter = isFailing(entry) ? entry.verdict[0].toUpperCase() : entry.verdict === "skip" ? "?" : "";
        const mark = element("b", `mark ${entry.verdict}`, letter);
        mark.classList.toggle("failing", isFailing(entry));
        mark.classList.toggle("run", Boolean(entry.wasRun));
        this.place(mark, firstRow + lane, column);
      });
    });
  }

  drawCalls(row) {
    const isWide = this.columnWidth >= WIDE_COLUMN;
    this.place(element("div", "row-label", "before call"), row, -1);
    this.columns.forEach(([entry], column) => {
      const call = entry.byte ? `mid-${entry.call}` : entry.call;
      this.place(element("div", isWide ? "call level" : "call", isWide ? `${call} ${pathOf(entry)}` : call), row, column);
    });
  }
}

document.querySelectorAll(".timeline").forEach((root) => new Timeline(root));
