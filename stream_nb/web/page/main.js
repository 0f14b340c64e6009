// Asking the service. Paths are relative, so the page also works under a proxy's prefix.

const PANELS = [showHealth, showFacts, showCharts, showClasses, showConfusion, showRejections, showFields, showCorrection];

let latestPoll = 0;
let timer = null;
let lastAnswer = null;
let failingSince = null;

// Gives the response's status and JSON. With a body, the request is a POST.
async function ask(path, body) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const [method, seconds] = body === undefined ? ["GET", 5] : ["POST", 90];
  const response = await fetch(path, { method, body, headers, signal: AbortSignal.timeout(1000 * seconds) }).catch(() => null);
  if (!response) return [null, { error: "The service did not answer." }];
  return response.json().then(
    (value) => [response.status, value],
    () => [null, { error: `The answer had status ${response.status}, and was not the service's.` }],
  );
}

function askForToken() {
  show("login-error", sessionStorage.getItem("token") ? "That is not the token." : "");
  sessionStorage.removeItem("token");
  showState("Locked", "warn");
  show("troubles");
  byId("token").focus();
}

// A call replaces any poll that is waiting or under way, so there is never more than one.
async function refresh() {
  const [thisPoll, began, main] = [++latestPoll, Date.now(), document.querySelector("main")];
  clearTimeout(timer);
  const find = byId("find").value.trim();
  const [outcome, status] = await ask(find ? `status?${new URLSearchParams({ find })}` : "status");
  if (thisPoll !== latestPoll) return;
  if (outcome !== 401) timer = setTimeout(refresh, 1000);
  main.classList.toggle("stale", outcome !== 200);
  if (outcome !== 200 && outcome !== 401) {
    return showUnreachable((failingSince ??= began), main.hidden ? null : lastAnswer, sentence(status.error ?? `Status ${outcome}`));
  }
  failingSince = null;
  main.hidden = outcome === 401;
  byId("login").hidden = outcome === 200;
  if (outcome === 401) return askForToken();
  lastAnswer = Date.now();
  for (const panel of PANELS) panel(status);
}

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim());
  byId("token").value = "";
  show("login-error");
  refresh();
});

byId("find").addEventListener("input", refresh);

refresh();
