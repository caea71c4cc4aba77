// A call as a line for a POSIX shell.
const LONGEST_INLINE_BODY = 2000;

const shellWord = text => /^[\w./=@-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;

// A terminal would act on a pasted tab or other control character, so such a body goes in a file too.
function nameToSave({body}) {
  if (typeof body !== "string" || (body.length <= LONGEST_INLINE_BODY && !/[\0-\t\v-\x1f\x7f]/.test(body))) return null;
  return body.startsWith("{") ? "request.json" : "request.csv";
}

// With "./", a file named "-" is not the standard input. -F reads ; and , in a name unless it is in quotes.
function dataOptions(call) {
  const name = call.body?.name ?? nameToSave(call);
  if (!call.form) return name ? ["--data-binary", `@./${name}`] : ["--data-raw", call.body];
  return Object.entries(call.form).flatMap(([field, value]) => value instanceof File
    ? ["-F", `${field}=@"./${value.name.replace(/["\\]/g, "\\$&")}"`] : ["--form-string", `${field}=${value}`]);
}

function curlLine(call) {
  const headers = Object.entries(call.headers ?? {}).flatMap(([name, value]) => ["-H", `${name}: ${value}`]);
  return ["curl", ...call.streams ? ["-N"] : [], shellWord(new URL(call.path, location.href).href),
          ...key ? ['-H "Authorization: Bearer $API_KEY"'] : [],
          ...[...headers, ...dataOptions(call)].map(shellWord)].join(" ");
}

function showCurl(call) {
  const name = call && nameToSave(call);
  $("curl").textContent = call ? curlLine(call) : "";
  Object.assign($("copy"), {hidden: !call, textContent: "Copy"});
  Object.assign($("save"), {hidden: !name, textContent: `Save ${name}`, onclick: () => save(name, call.body)});
}

// Browsers offer the clipboard only on HTTPS and localhost; elsewhere the selection is left to copy.
$("copy").onclick = async () => {
  getSelection().selectAllChildren($("curl"));
  const copied = await navigator.clipboard?.writeText($("curl").textContent).then(() => true, () => false);
  $("copy").textContent = copied ? "Copied" : "Press Ctrl+C";
};
