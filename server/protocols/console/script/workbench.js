// The frame around every view: its tabs, sending, stopping, failures and the curl line.
//
// A view is {title, suits(model), open(model)}. The first that suits a model opens, unless another `leads(model)`.
// `open` gives a panel:
//   fields    the elements that take the user's material
//   call()    the call for that material (calls.js), or nothing while there is too little. Its `show(reply)`
//             gives the elements of the result
//   and, if it needs them: `above`, elements before the rest; `tools`, beside Send; `log`, a result that the
//   panel keeps up itself; `onFile()`, for when it is given one; and `isWide`, to have the result below the fields.
const VIEWS = []; // in the order of the tabs
let panel = null, running = null;

function showViews(model) {
  const views = VIEWS.filter(view => view.suits(model)), panels = new Map();
  const tabs = views.map(view => button(view.title, () => {
    if (!panels.has(view)) panels.set(view, {...view.open(model), model});
    tabs.forEach((tab, i) => tab.setAttribute("aria-pressed", views[i] === view));
    showPanel(panels.get(view));
  }));
  $("views").replaceChildren(...tabs);
  $("views").hidden = tabs.length < 2;
  (tabs.find((_, i) => views[i].leads?.(model)) ?? tabs[0]).click();
}

function showPanel(next) {
  if (next === panel) return;
  stop();
  panel = next;
  for (const part of ["above", "fields", "tools"]) $(part).replaceChildren(...panel[part] ?? []);
  $("workbench").classList.toggle("stacked", Boolean(panel.isWide));
  showOutcome("", "");
  showResult();
  showCurl(panel.call());
}

function showResult() {
  $("result").replaceChildren(...(panel.log ? [panel.log] : panel.result ?? []).filter(Boolean));
}

function showOutcome(text, className, remark = "") {
  Object.assign($("outcome"), {textContent: text, className});
  Object.assign($("remark"), {textContent: remark, className: className === "failed" ? "failed" : "stale"});
}

function remarksOn({headers}, model) {
  const cut = +headers.get("X-Truncated-Inputs"), version = headers.get("X-Model-Version") ?? model.version;
  return [cut && `The model read only the start of ${counted(cut, "text")}.`,
          version !== model.version && `Version ${version} answered: this route cannot name one.`]
    .filter(Boolean).join(" ");
}

function setRunning(controller) {
  running = controller;
  $("send").textContent = running ? "Stop" : "Send";
  $("shortcut").textContent = running ? "Esc" : "Ctrl+Enter";
  $("result").ariaBusy = Boolean(running);
}

function stop() {
  if (!running) return;
  running.abort();
  setRunning(null);
  showOutcome("stopped", "quiet");
}

async function send() {
  stop();
  const call = panel.call(), controller = new AbortController(), start = performance.now();
  showCurl(call);
  if (!call) return showOutcome("nothing to send yet", "quiet");
  setRunning(controller);
  showOutcome("waiting", "quiet");
  const took = status => `${status} in ${brief(performance.now() - start)} ms`;
  let result, outcome;
  try {
    const reply = await ask(call, controller.signal);
    if (call.streams) showOutcome("streaming", "quiet");
    result = await call.show(reply);
    outcome = [took(reply.status), "ready", remarksOn(reply, panel.model)];
  } catch (error) {
    outcome = [took(error.status ?? "failed"), "failed", error.message];
  }
  if (running !== controller) return;
  setRunning(null);
  showOutcome(...outcome);
  panel.result = result;
  if (!panel.log) showResult();
}

function sendFile() {
  panel.onFile?.();
  send();
}

// For a drop or a paste. Left alone, the browser would leave the page to show a dropped file.
function takeTransfer(event, {files}) {
  if (!files.length) return;
  event.preventDefault();
  if (!$("file")?.checkVisibility()) return;
  const first = new DataTransfer();
  first.items.add(files[0]);
  $("file").files = first.files;
  sendFile();
}

$("send").onclick = () => running ? stop() : send();
$("workbench").oninput = () => showCurl(panel.call());
$("fields").onchange = ({target}) => { if (target.files?.length) sendFile(); };
$("loaded").onkeydown = event => {
  if (event.key === "Escape") stop();
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  send();
};
document.ondragover = event => { if (event.dataTransfer.types.includes("Files")) event.preventDefault(); };
document.ondrop = event => takeTransfer(event, event.dataTransfer);
// Spreadsheets copy a picture of the cells along with their text.
document.onpaste = event => {
  const isTyping = event.target.matches("textarea") && event.clipboardData.types.includes("text/plain");
  if (!isTyping) takeTransfer(event, event.clipboardData);
};
