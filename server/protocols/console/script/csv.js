// CSV, read only to set a table's rows beside their results. What the model gets is the daemon's to read.
const SEPARATORS = ["\t", ";", "|", ","]; // the comma is last, since numbers hold commas too

// An empty separator leaves each line whole. A row is blank, as for the daemon, unless it is a lone "".
function readCsv(text, separator, skipsBlank = false) {
  const end = `[${separator}\\r\\n]`;
  const cell = new RegExp(`(?: *"([^"]*(?:""[^"]*)*)" *|([^${separator}\\r\\n]*))(\\r\\n|${end}|$)`, "y");
  const rows = [];
  for (let row = []; cell.lastIndex < text.length || row.length;) {
    const [, quoted, plain, after] = cell.exec(text);
    row.push(plain ?? quoted.replaceAll('""', '"'));
    if (after && after === separator) continue;
    if (!skipsBlank || row.some(cell => cell.trim()) || (row.length === 1 && quoted !== undefined)) rows.push(row);
    row = [];
  }
  return rows;
}

// The last `count` rows, which leaves out any title; or null, unless they are surely the ones that were scored.
function readScoredRows(text, count, columns) {
  const folded = name => name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, ""), names = new Set(columns.map(folded));
  for (const separator of [...SEPARATORS.filter(separator => text.includes(separator)), ""]) {
    const all = readCsv(text, separator, true), rows = all.slice(-count);
    if (all.length < count || (all.length > count && !rows[0].some(cell => names.has(folded(cell))))) continue;
    const width = rows[0].length - (rows[0].at(-1) === ""); // some programs end a line with a separator
    const fits = row => row.length === rows[0].length || (row.length - (row.at(-1) === "") === width);
    if ((rows[0].length > 1 || !separator) && rows.every(fits))
      return rows.map(row => rows[0].map((_, column) => row[column] ?? ""));
  }
  return null;
}

// As `onnxd score` does, it puts an apostrophe before what a spreadsheet would run.
function writeCsv(rows) {
  const isFormula = cell => /^[\0- ]*[=+\-@]./s.test(cell) && !/^ *[+-](\d|[.,]\d)[\d.,]*(e[+-]?\d+)? *$|^-inf(inity)?$/i.test(cell);
  const quoted = cell => /[",;\t\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell;
  return rows.map(row => row.map(cell => quoted(isFormula(cell) ? `'${cell}` : cell)).join(",") + "\n").join("");
}
