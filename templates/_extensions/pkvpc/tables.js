// Lets a reader sort, filter and download each table. The page works without it.
const FEWEST_TO_FILTER = 8; // rows

function element(name, properties = {}, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

// The number with which a cell starts, as in "−1,234.5 (12%)" or "< 0.001", or else NaN.
function numberIn(text) {
  const plain = text.replace(/−/g, "-").replace(/(\d),(?=\d{3})/g, "$1");
  return Number(plain.match(/^[<>≤≥([ ]*([-+]?\d*\.?\d+(?:e[-+]?\d+)?)(?![a-z])/i)?.[1] ?? NaN);
}

const collator = new Intl.Collator("en", { numeric: true });

// Numbers come before words and empty cells last, in either direction.
function compare(first, second, direction) {
  const [a, b] = [numberIn(first), numberIn(second)];
  const rank = (text, number) => (text === "" ? 2 : Number.isNaN(number) ? 1 : 0);
  return rank(first, a) - rank(second, b) || direction * (a - b || collator.compare(first, second));
}

// Rows stay under their subheading, and one with an empty first cell with the row that it continues.
function groupsOf(body) {
  const groups = [{ heading: [], entries: [] }];
  for (const row of body.rows) {
    const { entries } = groups.at(-1);
    if (row.querySelector(".pk-group")) groups.push({ heading: [row], entries: [] });
    else if (entries.length && !row.cells[0].textContent.trim()) entries.at(-1).push(row);
    else entries.push([row]);
  }
  return groups;
}

function textOf(cell) {
  if (!cell || cell.dataset.value !== undefined) return cell?.dataset.value ?? "";
  const copy = cell.cloneNode(true);
  copy.querySelectorAll("annotation").forEach((tex) => tex.remove());
  return copy.textContent.trim();
}

function makeSortable(table, groups) {
  const heads = [...table.tHead.rows[0].cells];
  heads.forEach((head, column) => {
    if (!head.textContent.trim()) return;
    const sort = () => {
      const order = head.ariaSort === "descending" ? null : head.ariaSort ? "descending" : "ascending";
      heads.forEach((each) => (each.ariaSort = each === head ? order : null));
      table.classList.toggle("pk-sorted", order !== null);
      for (const { heading, entries } of groups) {
        const keyed = entries.map((rows) => [textOf(rows[0].cells[column]), rows]);
        if (order) keyed.sort(([a], [b]) => compare(a, b, order === "ascending" ? 1 : -1));
        table.tBodies[0].append(...heading, ...keyed.flatMap(([, rows]) => rows));
      }
    };
    head.append(element("button", { type: "button", onclick: sort }, ...head.childNodes));
  });
}

function filterOf(groups) {
  const count = element("span", { role: "status" });
  const all = groups.flatMap((group) => group.entries);
  const filter = ({ target }) => {
    const words = target.value.toLowerCase().split(/\s+/);
    for (const { heading, entries } of groups) {
      for (const rows of entries) {
        const text = [...heading, ...rows].flatMap((row) => [...row.cells].map((cell) => cell.textContent)).join(" ").toLowerCase();
        rows.forEach((row) => (row.hidden = !words.every((word) => text.includes(word))));
      }
      heading.forEach((row) => (row.hidden = entries.every(([first]) => first.hidden)));
    }
    count.textContent = target.value ? `${all.filter(([row]) => !row.hidden).length} of ${all.length} rows` : "";
  };
  return [count, element("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter the rows", oninput: filter })];
}

// As in the report's own CSV files, text that a spreadsheet would run gets an apostrophe.
function download(table, name) {
  const field = (cell) => {
    const text = textOf(cell).replace(/^−(?=[\d.]+$)/, "-");
    const safe = /^[=+\-@]./s.test(text) && Number.isNaN(Number(text)) ? `'${text}` : text;
    return /[",\r\n]/.test(safe) ? `"${safe.replace(/"/g, '""')}"` : safe;
  };
  const lines = [...table.rows].filter((row) => !row.hidden).map((row) => `${[...row.cells].map(field).join()}\r\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  element("a", { href, download: `${name}.csv` }).click();
  URL.revokeObjectURL(href);
}

for (const table of document.querySelectorAll(".pk-table table")) {
  const groups = groupsOf(table.tBodies[0]);
  const rows = groups.flatMap((group) => group.entries).length;
  const name = table.closest("[id^='tbl-']:not([aria-describedby])")?.id.slice(4) ?? "table";
  const save = element("button", { type: "button", title: "Download the rows shown", onclick: () => download(table, name) }, "CSV");
  if (rows > 1) makeSortable(table, groups);
  table.closest(".pk-table").prepend(element("p", { className: "pk-tools" }, ...(rows < FEWEST_TO_FILTER ? [] : filterOf(groups)), save));
}
