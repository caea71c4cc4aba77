// A table, pasted or from a file, and its rows with their results.
const SHOWN_ROWS = 100, SHOWN_COLUMNS = 40, SHOWN_NAMES = 12;

// The reply has a header if the table had one. A result's column begins with its output's name.
function isResultHeader(model, [first]) {
  const names = model.task ? ["label", "score", "embedding", "entities"] : Object.keys(model.signature.outputs);
  return names.some(name => [name, `'${name}`].some(start => `${first}_`.startsWith(`${start}_`)));
}

// The results come first, where a wide table cannot push them out of sight.
function rowsTable(results, inputs, hasHeader) {
  const line = (tag, i) => element("tr", ...[[`${tag}.scored`, results[i]], [tag, inputs?.[i] ?? []]].flatMap(
    ([kind, cells]) => cells.slice(0, SHOWN_COLUMNS).map(cell => element(kind, cell))));
  const lines = results.slice(0, SHOWN_ROWS + hasHeader).map((_, i) => line(hasHeader && !i ? "th" : "td", i));
  return element("table.rows", hasHeader && element("thead", lines.shift()), element("tbody", ...lines));
}

// The rows as they were sent, or null if they are JSON or in another encoding than UTF-8.
async function sentRows(body, count, model) {
  const text = typeof body === "string" ? body : await body.text();
  return /^\s*[[{]|[\0\ufffd]/.test(text) ? null : readScoredRows(text, count, model.columns ?? []);
}

async function scoredRows(model, body, reply) {
  const results = readCsv(await reply.text(), ",");
  if (!results.length) return [note("The table has no rows.")];
  const inputs = await sentRows(body, results.length, model), hasHeader = isResultHeader(model, results[0]);
  const count = results.length - hasHeader, isCut = [results, inputs].some(rows => rows?.[0].length > SHOWN_COLUMNS);
  const summary = [count > SHOWN_ROWS ? `The first ${SHOWN_ROWS} of ${counted(count, "row")}.` : `${counted(count, "row")}.`,
                   isCut ? "Some columns are only in the download." : "",
                   inputs ? "" : "Only the results are shown, in the table's order."];
  const download = () => save("scored.csv", writeCsv(results.map((row, i) => [...inputs?.[i] ?? [], ...row])));
  return [scroller("Scored rows", rowsTable(results, inputs, hasHeader)),
          element("div.row", note(summary.join(" ").trim()), button("Download scored.csv", download))];
}

function columnsHint(columns) {
  if (!columns) return "The model has no names for its columns: give them in its order, without a header.";
  const more = columns.length > SHOWN_NAMES ? `, and ${columns.length - SHOWN_NAMES} more` : "";
  return `Columns: ${columns.slice(0, SHOWN_NAMES).join(", ")}${more}`;
}

function openTable(model) {
  const [drop, file] = fileField("Or drop or choose a file"), pasted = textArea("rows");
  pasted.wrap = "off";
  pasted.oninput = () => { file.value = ""; };
  const call = () => {
    const body = file.files[0] ?? pasted.value;
    return body && {path: `v1/${versionPath(model)}:predict`, body, show: reply => scoredRows(model, body, reply),
                    headers: {"Content-Type": body.name ? "text/csv" : "text/csv; charset=utf-8", Accept: "text/csv"}};
  };
  return {fields: [element("div.beside", field("Paste CSV, or cells of a spreadsheet", pasted), drop),
                   note(columnsHint(model.columns))],
          call, onFile: () => { pasted.value = ""; }, isWide: true};
}

function takesMatrix({signature}) {
  const inputs = Object.values(signature.inputs).filter(port => !port.optional);
  return inputs.length === 1 && inputs[0].tensor_shape.dim.length === 2;
}

VIEWS.push({
  title: "Table",
  suits: model => model.columns || (!model.task && takesMatrix(model)),
  open: openTable,
});
