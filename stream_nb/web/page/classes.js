// The classes, and which of them the model confuses. A name is never cut short.

const LONGEST_HEADING = 24; // characters; past it, the matrix numbers its columns

function showClasses({ classes, class_count, classes_found }) {
  const rows = classes.map((each) => [
    name(each.name), bar(each.size / classes[0].size, "blue"), figure(whole(each.size)), figure(percent(each.recall)),
  ]);
  const found = classes_found < class_count ? `${whole(classes_found)} found of ${whole(class_count)}` : whole(class_count);
  show("class-count", rows.length < classes_found ? `the largest ${rows.length} of ${found}` : found);
  const none = note(class_count ? "No class has that in its name." : "Nothing is learned yet.");
  showUnlessSelected("classes", rows.length ? table(["Class", "", figure("Records"), figure("Recall")], rows) : none);
}

function confusionMatrix({ labels, rows }) {
  const numbered = labels.some((label) => label.length > LONGEST_HEADING);
  const shaded = rows.map((row, label) => {
    const total = row.reduce((sum, count) => sum + count);
    const cells = row.map((count, predicted) => {
      const cell = element("td", "", count ? whole(count) : "");
      const depth = count && 40 * Math.sqrt(count / total);
      cell.style.background = `color-mix(in srgb, var(${predicted === label ? "--blue" : "--red"}) ${depth}%, var(--page))`;
      if (count) cell.title = `${percent(count / total)} of ${labels[label]}`;
      return cell;
    });
    return [element("span", "", numbered ? `${label + 1}. ` : "", name(labels[label])), ...cells];
  });
  const upright = (text) => element("bdi", text.length > 3 ? "upright" : "", text);
  const headings = labels.map((label, at) => (numbered ? `${at + 1}` : upright(label)));
  const made = table(["label ↓ answer →", ...headings, upright("no answer")], shaded);
  made.className = "matrix";
  return [made];
}

function commonestMistakes({ mistakes, unlisted }) {
  const rows = mistakes.map(({ label, answer, count }) => [
    name(label), answer === null ? element("i", "", "no answer") : name(answer), figure(whole(count)),
  ]);
  if (!rows.length) return [note("No mistakes to show.")];
  const rest = unlisted ? [note(`And ${counted(unlisted, "rarer mistake")}. Find a class to see its own.`)] : [];
  return [table(["Label", "Taken for", figure("Records")], rows), ...rest];
}

function showConfusion({ confusion, sampled }) {
  if (!sampled) return showUnlessSelected("confusion", note("No labeled record has been tested yet."));
  const { right, wrong, unanswered, matrix } = confusion;
  showUnlessSelected(
    "confusion",
    note(`Of the last ${whole(sampled)} tested: ${whole(right)} right, ${whole(wrong)} wrong, ${whole(unanswered)} with no answer.`),
    ...(matrix ? confusionMatrix(matrix) : commonestMistakes(confusion)),
  );
}
