// Whether anything is wrong, and the model's figures. Selecting text never holds back a fault.

const RECENT_SECONDS = 300;
const WAITS = "Nothing is lost. The service keeps trying, and goes on by itself.";
// For the faults whose own message has no remedy.
const REMEDIES = { stuck: "Restart the service.", kafka_outage: WAITS, registry_outage: WAITS };

const trouble = (tone, title, ...parts) => element("li", tone, element("b", "", title), " ", ...parts);
const sentence = (text) => (/[.!?]$/.test(text) ? text : `${text}.`);

function showState(text, tone) {
  show("state", text);
  byId("state").className = `pill ${tone}`;
  document.title = `${text} · stream-nb`;
}

function showUnreachable(since, lastAnswer, reason) {
  showState("Unreachable", "bad");
  const figures = lastAnswer ? ` The figures below are from ${moment(lastAnswer)}.` : "";
  const advice = `${reason} Check that the service is running, and read its log. This page keeps trying.`;
  show("troubles", trouble("bad", `Unreachable since ${moment(since)}.`, advice + figures));
}

function catchingUp({ progress, keys, streams }) {
  if (!streams.includes("labeled")) {
    return trouble("warn", "Waiting for a snapshot.", "Answers start when a learner has caught up and written one.");
  }
  const why = keys ? "A keyed model is counted again at each start." : "Answers on the topic start when it is done.";
  const meter = element("progress", "");
  meter.value = progress;
  meter.ariaLabel = "Share of the topic read";
  return trouble("warn", "Catching up:", `${Math.floor(100 * progress)}% of the topic read. ${why}`, meter);
}

function warnings(status) {
  const found = [];
  const [rejection] = status.rejections;
  const lateBefore = status.history[0]?.late_records ?? status.late_records;
  if (!status.caught_up) found.push(catchingUp(status));
  if (status.drifting) {
    found.push(trouble("warn", "Drifting:", "accuracy, or one class's recall, fell clearly below its past. ",
      "To see whether a window would help, run ", code("stream-nb evaluate --in-order --compare"), "."));
  }
  if (status.faults.length) return found;
  if (rejection && status.time - rejection.time < RECENT_SECONDS) {
    found.push(trouble("warn", "Some records are rejected.", `The latest, at ${moment(1000 * rejection.time)}: `,
      sentence(rejection.message), " To see them, run ", code("stream-nb tail --rejected --from-start"), "."));
  }
  if (status.late_records > lateBefore) {
    found.push(trouble("warn", "Some records come too late.",
      "They are older than the window, and count nothing. Check their times, or lengthen ", code("--window"), "."));
  }
  if (status.caught_up && !status.class_count) {
    found.push(trouble("warn", "Nothing is learned yet.", "Send records with a label in ", code(status.label),
      " to the labeled topic, for example with ", code("stream-nb send FILE"), "."));
  }
  return found;
}

function showHealth(status) {
  const { faults, incidents, drifting, caught_up } = status;
  if (faults.length) showState(faults[0].title, "bad");
  else if (!caught_up) showState("Catching up", "warn");
  else if (drifting) showState("Drifting", "warn");
  else showState("Ready", "good");
  show(
    "troubles",
    ...faults.map(({ kind, title, message }) => trouble("bad", `${title}:`, sentence(message), " ", REMEDIES[kind] ?? "")),
    ...warnings(status),
    ...incidents.map(({ time, message }) => trouble("warn", `Earlier, at ${moment(1000 * time)}:`, sentence(message))),
  );
}

function windowSpan({ window_start: start, window_end: end }) {
  if (end === null) return "empty so far";
  if (typeof end === "number") return `rows ${whole(start)} to ${whole(end)}`;
  return `from ${moment(Date.parse(start), true)} to ${moment(Date.parse(end), true)}`;
}

function showFacts(status) {
  const { records, class_total, class_count, keys, snapshot_age, snapshot_note } = status;
  const facts = [["In the model", whole(class_total), `in ${counted(class_count, "class", "classes")}`]];
  if (records !== class_total) facts.push(["Records learned", whole(records), "before weights and retractions"]);
  if (keys) {
    facts.push(["Live keys", whole(keys.live), `${counted(keys.updates, "update")} · ${counted(keys.erasures, "erasure")}`]);
  }
  if (status.window) {
    facts.push(["Window", status.window, windowSpan(status)], ["Too late", whole(status.late_records), "older than the window"]);
  }
  if (status.streams.includes("unlabeled")) facts.push(["Scored", whole(status.scored), `${whole(status.abstained)} with no label`]);
  facts.push(["Rejected", whole(status.rejected), "since the start"]);
  const [age, meaning] = snapshot_age == null ? ["none", "so far"] : [duration(snapshot_age), "since it was up to date"];
  facts.push(["Snapshot", age, snapshot_note ? `${meaning}: ${snapshot_note}` : meaning]);
  showUnlessSelected("summary", ...facts.map(([title, value, detail]) =>
    element("div", "", element("dt", "", title), element("dd", "", element("b", "", value), " ", detail))));
}

function showRejections({ rejections }) {
  const rows = rejections.map((each) => [
    moment(1000 * each.time), `${each.stream} ${each.partition}:${each.offset}`, each.message,
  ]);
  showUnlessSelected("rejections", rows.length ? table(["Time", "Record", "Reason"], rows) : note("None."));
}
