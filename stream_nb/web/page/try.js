// The form that asks the live model, with an input for each of its fields.

const LARGEST_IMAGE = 3_000_000; // bytes; in base64 it must fit a request
const EXPLAINED = "predict?explain=1&top=4";
const HINTS = {
  text: "A word or a sentence",
  tokens: "Tokens, with spaces between",
  category: "A value",
  number: "A number",
  vector: "Numbers, such as 0.12, -0.5",
  date: "2027-01-05T09:30Z",
};

let shownFields = "";
let latestTry = 0;

function readImage(file) {
  if (file.size > LARGEST_IMAGE) throw new Error(`${file.name} is over 3 MB. Choose a smaller copy.`);
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} could not be read.`));
    reader.readAsDataURL(file);
  });
}

function fieldInput(field, at) {
  const input = Object.assign(element("input", ""), { id: at ? `record-${at}` : "record", name: field.name });
  const label = element("label", field.kind, element("span", "", name(field.name)), input);
  input.dataset.kind = field.kind;
  if (field.kind === "number") Object.assign(input, { type: "number", step: "any" });
  if (field.kind !== "image") input.placeholder = HINTS[field.kind] ?? "";
  else {
    Object.assign(input, { type: "file", accept: "image/png,image/jpeg" });
    input.addEventListener("change", () => predictFromForm());
  }
  return label;
}

function showFields({ fields }) {
  if (shownFields === (shownFields = JSON.stringify(fields))) return;
  byId("fields").replaceChildren(...fields.map(fieldInput));
  byId("json").placeholder = JSON.stringify(Object.fromEntries(fields.slice(0, 4).map((field) => [field.name, "…"])));
}

async function valueOf(input) {
  const { value, files, dataset: { kind } } = input;
  if (kind === "number") return input.valueAsNumber;
  // What is no number goes as it is, for the service to refuse.
  if (kind === "vector") return value.split(/[\s,[\]]+/).filter(Boolean).map((part) => (isFinite(part) ? +part : part));
  if (kind !== "image") return value;
  const src = await readImage(files[0]);
  input.parentNode.append(Object.assign(element("img", ""), { src, alt: "The chosen image" }));
  return src.slice(src.indexOf(",") + 1);
}

async function typedRecord() {
  if (byId("as-json").checked) return byId("json").value;
  for (const preview of byId("fields").querySelectorAll("img")) preview.remove();
  const filled = [...byId("fields").querySelectorAll("input")].filter((input) => input.value);
  if (!filled.length) throw new Error("Fill in at least one field.");
  return JSON.stringify(Object.fromEntries(await Promise.all(filled.map(async (input) => [input.name, await valueOf(input)]))));
}

// `record` is JSON, or a promise of it. An answer is dropped if a later try has been made.
async function predict(record) {
  const thisTry = ++latestTry;
  let body, answer;
  try {
    body = await record;
    [, answer] = await ask(EXPLAINED, body);
    if (Array.isArray(answer)) answer = { error: "Give one record, not a list." };
  } catch (failure) {
    answer = { error: failure.message };
  }
  if (thisTry !== latestTry) return;
  showAnswer(answer, body);
  offerCorrection(answer.error ? null : body);
}

function predictFromForm() {
  predict(typedRecord());
}

byId("try").addEventListener("submit", (event) => {
  event.preventDefault();
  predictFromForm();
});

byId("as-json").addEventListener("change", ({ target }) => {
  byId("fields").hidden = target.checked;
  byId("json").hidden = !target.checked;
  byId("try").noValidate = target.checked;
});
