// Asking the service. Paths are relative, so the page also works under a proxy's prefix.

let textField = null;

async function ask(path, options) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { ...options, headers, signal: AbortSignal.timeout(10_000) });
  return [response.status, await response.json()];
}

function showFields({ fields }) {
  textField = fields.length === 1 && fields[0].kind === "text" ? fields[0].name : null;
  const example = JSON.stringify(Object.fromEntries(fields.map((field) => [field.name, "…"])));
  byId("record").placeholder = textField ? "A word or a sentence" : example;
}

function askForToken() {
  show("login-error", sessionStorage.getItem("token") ? "That is not the token." : "");
  sessionStorage.removeItem("token");
  showState("Locked", "warn");
  byId("token").focus();
}

async function refresh() {
  const main = document.querySelector("main");
  const [code, status] = await ask("status").catch(() => []);
  main.classList.toggle("stale", code !== 200);
  if (code === 200 || code === 401) {
    main.hidden = code === 401;
    byId("login").hidden = code === 200;
  }
  if (code === 401) return askForToken();
  setTimeout(refresh, 1000);
  if (code !== 200) return showState("Unreachable", "bad");
  for (const panel of [showHealth, showCharts, showClasses, showConfusion, showRejections, showFields]) {
    panel(status);
  }
}

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim());
  byId("token").value = "";
  refresh();
});

byId("try").addEventListener("submit", async (event) => {
  event.preventDefault();
  const typed = byId("record").value;
  const body = textField ? JSON.stringify({ [textField]: typed }) : typed;
  const failure = [null, { error: "The service did not answer." }];
  const [, answer] = await ask("predict?explain=1", { method: "POST", body }).catch(() => failure);
  showAnswer(Array.isArray(answer) ? { error: "Give one record, not a list." } : answer);
});

refresh();
