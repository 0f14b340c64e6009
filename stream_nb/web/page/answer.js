// A prediction, with its explanation in plain words.

const ABSTENTIONS = {
  untrained: "nothing is learned yet",
  unknown: "the model knows none of this",
  uncertain: "no class is likely enough",
};

const quoted = (text) => element("q", "", name(text));

// A feature's ^ and $ mark a start and an end, unless the record itself has them there.
function withoutMarks(feature, record) {
  const starts = feature.startsWith("^") && !record.includes(feature.slice(0, 2));
  const ends = feature.endsWith("$") && !record.includes(feature.slice(-2));
  return [feature.slice(starts ? 1 : 0, ends ? -1 : undefined), starts + 2 * ends];
}

// `phrases` are for a feature with no mark, a start, an end, and both.
const placed = (...phrases) => (feature, record) => {
  const [text, marks] = withoutMarks(feature, record);
  return [`${phrases[marks]} `, quoted(text)];
};

const inText = placed("has", "starts with", "ends with", "is just");
const ofLength = (feature) => [`is ${parseInt(feature)}${feature.includes("+") ? " or more" : ""} words or characters long`];

// By family. Any other family is shown under its own name.
const WORDING = new Map(Object.entries({
  unigram: (feature) => ["has ", quoted(feature)],
  bigram: inText,
  trigram: inText,
  "4-gram": (feature) => placed("has a word with", "has a word that starts with", "has a word that ends with", "has the word")(feature, ""),
  length: ofLength,
  "length and edge": (feature) => {
    const [, edge, length] = feature.match(/^(.*) (\S+ \S+)$/su);
    const starts = edge.startsWith("^");
    return [starts ? "starts with " : "ends with ", quoted(starts ? edge.slice(1) : edge.slice(0, -1)), " and ", ...ofLength(length)];
  },
  token: (feature) => ["has ", quoted(feature)],
  value: (feature) => ["is ", quoted(feature)],
  bin: (feature) => [`is near ${feature}`],
  Gaussian: (feature) => [`is ${feature}, against each class's mean and spread`],
  hour: (feature) => [`is in the hour from ${feature} UTC`],
  weekday: (feature) => [`is on a ${feature}`],
  month: (feature) => [`is in ${feature}`],
  descriptor: (feature) => [feature],
  vector: () => ["by how near it lies to each class's mean"],
  correction: (feature) => ["is ", quoted(feature), ", by the fitted correction"],
  "pair of fields": (feature) => ["are ", name(feature), " together"],
  "numbers together": (feature) => ["how the numbers go together, above all ", name(feature)],
  "absent features": () => ["lacks features that the classes often have"],
  prior: () => ["before any evidence: class sizes and biases"],
  "own labels": () => ["the labels that this very record has had"],
  rest: (feature) => [`${feature} small parts, together`],
}));

function evidence({ field, family, feature }, record) {
  const words = WORDING.get(family)?.(feature, record) ?? [family, ...(feature ? [": ", name(feature)] : [])];
  return element("span", "", ...(field ? [element("span", "quiet", name(field), " ")] : []), ...words);
}

function reasoning({ label, against, contributions }, record) {
  if (against === null) return [note("There is only one class.")];
  const largest = Math.max(...contributions.map((part) => Math.abs(part.contribution)));
  const rows = contributions.map((part) => [
    evidence(part, record),
    bar(Math.abs(part.contribution) / largest, part.contribution > 0 ? "teal" : "bad"),
    figure(signed(part.contribution)),
  ]);
  return [
    table(["Evidence", "", figure("Log odds")], rows),
    note("Above zero speaks for ", quoted(label), ", and below zero for ", quoted(against), ". 2.3 is ten to one."),
  ];
}

// `record` is the text of the request.
function showAnswer({ label, probability, top, reason, error, explanation }, record) {
  if (error) return show("answer", element("p", "bad", error));
  const others = Object.entries(top ?? {}).filter(([other, chance]) => other !== label && chance >= 0.001);
  others.sort((a, b) => b[1] - a[1]); // an object puts keys that are numbers first
  const listed = others.flatMap(([other, chance], at) => [at ? " · " : "", name(other), ` ${percent(chance)}`]);
  const verdict = label === null
    ? note(`No label: ${ABSTENTIONS[reason]}.`)
    : element("p", "", element("strong", "", name(label)), " ", percent(probability));
  show(
    "answer",
    verdict,
    ...(listed.length ? [note(label === null ? "The likeliest: " : "Then ", ...listed)] : []),
    ...(explanation ? reasoning(explanation, record.toLowerCase()) : []),
  );
}
