// Features by groups. Only what is open is drawn, and that a page at a time.

const VERDICTS = ["supported", "unsupported", "broken", "flaky", "not-run"];
const FAILS = "fails the run";
// The cost of a keystroke is the cells that it draws, so a wide table draws fewer lines.
const LINES_AT_A_TIME = Math.max(30, Math.floor(1000 / Math.max(4, data.columns.length)));
const ROWS_AT_A_TIME = Math.min(100, LINES_AT_A_TIME);

const grid = byId("matrix");
const body = grid.tBodies[0];
const areas = byArea(data.rows);
const wanted = new Set();
let found = [];
let columns = [];
let mostLines = LINES_AT_A_TIME;
let lowerTexts = null;

function byArea(rows) {
  const made = [];
  for (const row of rows) {
    const last = made.at(-1);
    if (last?.name === row.area && last.hardware === row.hardware) last.rows.push(row);
    else made.push({ name: row.area, hardware: row.hardware, rows: [row] });
    row.marks = new Set(row.cells.filter(Boolean).flatMap(marks));
  }
  for (const area of made) area.rows.sort((one, other) => isUrgent(other) - isUrgent(one));
  return made;
}

function marks(cell) {
  return cell[AT.fails] ? [textOf(cell, "verdict"), FAILS] : [textOf(cell, "verdict")];
}

function isUrgent(row) {
  return row.marks.has(FAILS) || row.marks.has("flaky");
}

// Filtering

function searchFor(word) {
  lowerTexts ??= data.texts.map((text) => text.toLowerCase());
  const holds = (cell) => ["title", "detail"].some((field) => lowerTexts[cell[AT[field]]].includes(word));
  return (row) => row.feature.toLowerCase().includes(word) || row.cells.some((cell) => cell && holds(cell));
}

function filter() {
  const tests = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean).map(searchFor);
  if (byId("differences").checked) tests.push((row) => row.differs);
  if (wanted.size) tests.push((row) => [...wanted].some((mark) => row.marks.has(mark)));
  const showsAll = tests.length > 0 || data.rows.length <= 30;
  found = areas
    .map((area) => ({ ...area, rows: area.rows.filter((row) => tests.every((test) => test(row))) }))
    .filter((area) => area.rows.length)
    .map((area) => {
      // Unasked, an area opens only as far as its failures.
      const urgent = showsAll ? 0 : area.rows.filter(isUrgent).length;
      const most = Math.min(urgent || Infinity, ROWS_AT_A_TIME);
      return { ...area, open: showsAll || urgent > 0, most };
    });
  columns = [...data.columns.keys()].filter((column) =>
    found.some((area) => area.rows.some((row) => row.cells[column])));
  const rows = found.reduce((sum, area) => sum + area.rows.length, 0);
  byId("count").textContent = `${counted(rows)} of ${counted(data.rows.length)} rows`;
  mostLines = LINES_AT_A_TIME;
  drawHead();
  draw();
}

// Drawing

function draw() {
  const lines = [];
  let drawn = 0;
  for (; drawn < found.length && lines.length < mostLines; drawn++) {
    const area = found[drawn];
    if (area.hardware !== found[drawn - 1]?.hardware) lines.push(band(area.hardware));
    lines.push(areaLine(area), ...(area.open ? rowLines(area) : []));
  }
  if (drawn < found.length) {
    const grow = () => (mostLines = lines.length + LINES_AT_A_TIME);
    lines.push(moreLine(`${counted(found.length - drawn)} of ${counted(found.length)} areas`, grow));
  }
  if (!found.length) lines.push(wideLine("td", "empty", "Nothing matches."));
  body.replaceChildren(...lines);
  body.querySelector("button")?.setAttribute("tabindex", "0");
  byId("fold").textContent = found.every((area) => area.open) ? "Fold all" : "Open all";
}

// Draws again, and leaves the focus on the line that had it.
function redraw(button) {
  const line = button.closest("tr").sectionRowIndex;
  draw();
  const buttons = [...body.rows].slice(line).map((each) => each.querySelector("button"));
  buttons.find(Boolean)?.focus({ preventScroll: true });
}

const control = (properties, ...children) => make("button", { tabIndex: -1, ...properties }, ...children);
const wideLine = (tag, className, child) => make("tr", { className }, make(tag, { colSpan: columns.length + 1 }, child));
const band = (hardware) => wideLine("th", "band", make("span", {}, hardware.toUpperCase()));
const breakable = (name) => name.split(/(?<=[./])/).flatMap((part) => [part, make("wbr", {})]);

function moreLine(words, grow) {
  const button = control({ onclick: () => (grow(), redraw(button)) }, `Show more: ${words} left`);
  return wideLine("td", "more", button);
}

function areaLine(area) {
  const toggle = () => ((area.open = !area.open), redraw(button));
  const differing = area.rows.filter((row) => row.differs).length;
  const button = control({ ariaExpanded: String(area.open), onclick: toggle }, ...breakable(area.name),
    differing > 0 && make("span", { className: "differs" }, `≠ ${counted(differing)}`));
  const tallies = columns.map((column) => make("td", {}, ...tally(area.rows, column)));
  return make("tr", { className: area.open ? "area open" : "area" }, make("th", { scope: "row" }, button), ...tallies);
}

function tally(rows, column) {
  const counts = {};
  for (const { cells } of rows) {
    const verdict = cells[column] && textOf(cells[column], "verdict");
    counts[verdict] = (counts[verdict] ?? 0) + 1;
  }
  return VERDICTS.filter((verdict) => counts[verdict]).map((verdict) => {
    const words = `${counts[verdict]} ${verdict}`;
    return Object.assign(badge(verdict, counted(counts[verdict])), { role: "img", ariaLabel: words, title: words });
  });
}

function rowLines(area) {
  const lines = area.rows.slice(0, area.most).map(rowLine);
  const left = area.rows.length - area.most;
  if (left > 0) lines.push(moreLine(`${counted(left)} of ${counted(area.rows.length)} rows`, () => {
    area.most += ROWS_AT_A_TIME;
    mostLines += ROWS_AT_A_TIME;
  }));
  return lines;
}

function rowLine(row, index, rows) {
  const title = (each) => each && textOf(each.cells.find(Boolean), "title");
  const name = row.feature.slice(row.area.length).replace(/^(\.|::)/, "") || row.feature;
  const head = make("th", { scope: "row", title: row.feature }, make("code", {}, name),
    row.differs && make("span", { className: "differs", role: "img", ariaLabel: "differs" }, "≠"),
    title(row) !== title(rows[index - 1]) && make("span", { className: "title" }, title(row)));
  const cells = columns.map((column) => make("td", {}, row.cells[column] && cellButton(row, column)));
  return make("tr", { className: "row" }, head, ...cells);
}

function cellButton(row, column) {
  const cell = row.cells[column];
  const button = control({
    className: cell[AT.fails] ? "fails" : "",
    ariaLabel: `${row.feature} in ${data.columns[column].name}: ${marks(cell).join(", ")}`,
    onclick: () => (markOpen(button), openCell(row, column, button)),
  }, badge(textOf(cell, "verdict")));
  return button;
}

function drawHead() {
  const groups = columns.map((column) => data.columns[column])
    .map(({ name, pin }) => make("th", { scope: "col", title: pin }, name, make("small", {}, pin)));
  grid.tHead.replaceChildren(make("tr", {}, make("th", { scope: "col" }, "Feature"), ...groups));
  byId("scroller").classList.toggle("many", groups.length > 4);
  byId("scroller").classList.toggle("crowded", groups.length > 8);
}

function drawLegend() {
  const counts = {};
  for (const row of data.rows) {
    for (const mark of row.cells.filter(Boolean).flatMap(marks)) counts[mark] = (counts[mark] ?? 0) + 1;
  }
  for (const mark of [...VERDICTS, FAILS].filter((each) => counts[each])) {
    const sign = mark === FAILS ? make("span", { className: "fails" }, mark) : badge(mark);
    const button = make("button", { ariaPressed: "false" }, sign, ` ${counted(counts[mark])}`);
    button.onclick = () => {
      wanted.delete(mark) || wanted.add(mark);
      button.ariaPressed = String(wanted.has(mark));
      filter();
    };
    byId("legend").append(button);
  }
}

// Turns each failure that names a cell into a button that opens it.
function linkFailures() {
  const rows = new Map(data.rows.map((row) => [`${row.hardware} ${row.feature}`, row]));
  for (const subject of document.querySelectorAll("#failures .item > p > span + code")) {
    const name = subject.textContent;
    const column = data.columns.findIndex(({ group }) => name.startsWith(`${group}/`));
    const row = rows.get(name.slice(data.columns[column]?.group.length + 1));
    if (!row?.cells[column]) continue;
    const button = make("button", { onclick: () => (markOpen(null), openCell(row, column, button)) });
    subject.replaceWith(button);
    button.append(subject);
  }
}

// Keys. The table is one stop for Tab, and the arrows move inside it.

function neighbour(button, key) {
  const line = button.closest("tr");
  const own = [...line.querySelectorAll("button")];
  const at = own.indexOf(button);
  const sideways = { ArrowLeft: own[at - 1], ArrowRight: own[at + 1], Home: own[0], End: own.at(-1) };
  const step = { ArrowUp: "previousElementSibling", ArrowDown: "nextElementSibling" }[key];
  if (!step) return sideways[key];
  let next = line[step];
  while (next && !next.querySelector("button")) next = next[step];
  return next?.cells[button.parentElement.cellIndex]?.querySelector("button") ?? next?.querySelector("button");
}

body.addEventListener("keydown", (event) => {
  const next = !(event.altKey || event.metaKey) && neighbour(event.target, event.key);
  if (!next) return;
  event.preventDefault();
  next.focus();
});
body.addEventListener("focusin", (event) => {
  body.querySelector("[tabindex='0']")?.setAttribute("tabindex", "-1");
  event.target.tabIndex = 0;
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === byId("search") || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  byId("search").focus();
});

byId("search").oninput = byId("differences").onchange = filter;
byId("fold").onclick = () => {
  const open = !found.every((area) => area.open);
  for (const area of found) Object.assign(area, { open, most: ROWS_AT_A_TIME });
  draw();
};
drawLegend();
linkFailures();
filter();
