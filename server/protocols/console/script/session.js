// Asks for a key if the daemon wants one, and then polls it. This file comes last, and starts the page.
const POLL_MS = 1000;
let timer;

function askForKey() {
  $("console").hidden = $("openapi").hidden = true;
  $("login").hidden = false;
  setText("summary", "");
  $("login-note").textContent = key ? "That key is not valid." : "This daemon needs a key. The page forgets it when you leave.";
  $("key").select();
}

async function poll() {
  try {
    showIndex(await askJson({path: "v2/repository/index", body: ""}));
    $("login").hidden = true;
    $("console").hidden = $("openapi").hidden = false;
    const metrics = await (await ask({path: "metrics"})).text();
    if (chosen) addReading(chosen, metrics);
  } catch (error) {
    if (error.status === 401) return askForKey();
    setText("summary", `No answer from the daemon: ${error.message}`);
  }
  clearTimeout(timer);
  if (!document.hidden) timer = setTimeout(poll, POLL_MS);
}

document.onvisibilitychange = () => { if (!document.hidden && $("login").hidden) poll(); };
$("login").onsubmit = event => {
  event.preventDefault();
  key = $("key").value.trim();
  if (panel) showCurl(panel.call());
  poll();
};
// A link could not carry the key.
$("openapi").onclick = () => ask({path: "openapi.json"}).then(reply => reply.text()).then(
  text => save("openapi.json", text), error => setText("summary", error.message));
poll();
