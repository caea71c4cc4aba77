// The list of models, and what the daemon says of the chosen one.
let listed = "";   // the index as last drawn
let chosen = null; // {name, version, state, reason, readings}, and its metadata; replaced when the choice changes

function stateOf({state, reason}) {
  if (state === "READY") return reason ? element("span.stale", "ready, update refused") : element("span.ready", "ready");
  return state === "LOADING" ? element("span.loading", "loading") : element("span.failed", "unavailable");
}

const isChosen = entry => entry.name === chosen?.name && entry.version === chosen.version;

function drawList(entries) {
  const hadFocus = $("models").contains(document.activeElement);
  $("models").replaceChildren(...entries.map(entry => element("li", control(
    "button", {ariaCurrent: isChosen(entry), onclick: () => { choose(entry); drawList(entries); }},
    element("bdi", entry.name), element("span.quiet", `v${entry.version}`), stateOf(entry)))));
  if (hadFocus) $("models").querySelector("[aria-current=true]")?.focus();
}

function showIndex(entries) {
  const ready = entries.filter(entry => entry.state === "READY");
  setText("summary", `${ready.length} of ${entries.length} model versions ready`);
  if (JSON.stringify(entries) === listed) return;
  listed = JSON.stringify(entries);
  $("empty").hidden = entries.length > 0;
  $("model").hidden = !entries.length;
  const entry = entries.find(isChosen) ?? ready[0] ?? entries[0];
  if (!entry) chosen = null;
  else if (!isChosen(entry) || entry.state !== chosen.state || entry.reason !== chosen.reason) choose(entry);
  drawList(entries);
}

function showProblems(...problems) {
  $("problem").textContent = problems.filter(Boolean).join("\n");
  $("problem").hidden = !$("problem").textContent;
}

function showMetadata(model, metadata) {
  const {task, task_error, columns} = metadata, described = JSON.stringify(metadata);
  $("version").textContent = `version ${model.version}${task ? `, ${task}` : ""}`;
  if (described === model.described) return; // keeps what was typed
  const signature = metadata.metadata.signature_def.signature_def.serving_default;
  showViews(Object.assign(model, {described, signature, columns, task: task_error ? undefined : task}));
}

async function choose(entry, evenOnStandby = false) {
  if (!isChosen(entry)) {
    stop();
    chosen = {readings: []};
    $("loaded").hidden = true;
    drawPlots(chosen);
  }
  const model = Object.assign(chosen, {reason: undefined}, entry), path = `v1/${versionPath(model)}`;
  $("name").textContent = model.name;
  $("version").textContent = `version ${model.version}`;
  $("standby").hidden = true;
  showProblems(model.reason);
  try {
    const status = await askJson({path});
    // Asking for the metadata would load the model, and might push another out.
    const waits = status.model_version_status[0].resident === false && !evenOnStandby;
    const metadata = status.ready && !waits && await askJson({path: `${path}/metadata`});
    if (model !== chosen) return;
    showProblems(model.reason, status.settings_error, status.settings_warning, metadata.task_error);
    $("standby").hidden = !waits;
    $("loaded").hidden = !metadata;
    if (metadata) showMetadata(model, metadata);
  } catch (error) {
    if (model === chosen) showProblems(model.reason ?? error.message);
  }
}

$("load").onclick = () => choose({...chosen}, true);
