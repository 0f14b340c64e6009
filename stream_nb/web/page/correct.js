// Teaching the right class for the record that was last answered. It needs --http-learn.

const MOST_RETRIES = 60; // a second apart, until the model gives the class that it was taught

let teaching = null; // how the service takes records, if it does
let knownClasses = null; // null if there are too many to list
let answered = null; // the text of the record
let taught = null;

function offerCorrection(record) {
  answered = record;
  taught = null;
  byId("correct").reset();
  byId("correct-time").value = new Date().toISOString();
  show("taught");
  showCorrectionForm();
}

function showCorrectionForm() {
  const [label, refusal] = [byId("correct-label").value, teaching?.refusal];
  byId("correction").hidden = !(teaching && answered);
  byId("correct").hidden = Boolean(refusal);
  show("cannot-correct", ...(refusal ? [`No correction here: ${refusal}.`] : []));
  for (const part of ["key", "time"]) {
    const input = byId(`correct-${part}`);
    input.disabled = input.parentNode.hidden = !teaching?.[part];
  }
  show("teach", label && knownClasses?.has(label) === false ? "Teach a new class" : "Teach");
}

function showCorrection({ teaching: how, classes, class_count }) {
  teaching = how;
  if (!byId("find").value.trim()) {
    const names = classes.map((each) => each.name).sort();
    knownClasses = names.length === class_count ? new Set(names) : null;
    show("class-names", ...names.map((value) => Object.assign(element("option", ""), { value })));
  }
  showCorrectionForm();
  if (taught && taught.retries-- > 0) askAgain(taught);
}

async function askAgain(lesson) {
  const [outcome, answer] = await ask(EXPLAINED, answered);
  if (lesson !== taught || outcome !== 200) return;
  showAnswer(answer, answered);
  if (answer.label === lesson.label) taught = null;
}

byId("correct-label").addEventListener("input", showCorrectionForm);

byId("correct").addEventListener("submit", async (event) => {
  event.preventDefault();
  const [thisTry, label, added] = [latestTry, byId("correct-label").value, []];
  for (const part of ["key", "time", "label"]) {
    if (teaching[part]) added.push([teaching[part], byId(`correct-${part}`).value]);
  }
  // As text, since parsing would round large numbers. Of two equal keys, the last counts.
  const body = `${answered.trimEnd().slice(0, -1)},${JSON.stringify(Object.fromEntries(added)).slice(1)}`;
  byId("teach").disabled = true;
  const [outcome, answer] = await ask("learn", body);
  byId("teach").disabled = false;
  const unsure = outcome === null ? " The record may or may not have been written." : "";
  if (outcome !== 200) return show("taught", element("p", "bad", sentence(answer.error) + unsure));
  show("taught", element("p", "good", "Written to ", name(answer.topic), " as ", quoted(label), "."));
  if (thisTry !== latestTry) return;
  byId("correct-label").value = "";
  taught = { label, retries: MOST_RETRIES };
});
