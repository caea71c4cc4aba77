// A text with its entities marked.
function markedText(text, entities) {
  const points = [...text]; // offsets count code points, and a string's indices do not
  const marked = control("p.marked", {dir: "auto"}), paint = palette();
  let at = 0;
  for (const {entity_group: label, score, start, end} of entities) {
    const from = Math.max(at, start); // the tokens of one character's bytes all have its offsets
    if (end <= from) continue;
    const mark = control("mark", {title: `${label} ${fixed(score, 3)}`},
                         points.slice(from, end).join(""), element("small", label));
    marked.append(points.slice(at, from).join(""), paint(label, mark));
    at = end;
  }
  marked.append(points.slice(at).join(""));
  return marked;
}

VIEWS.push({
  title: "Entities",
  suits: model => model.task === "token-classification",
  open(model) {
    const input = textArea("texts", "Marie Curie left Warsaw for the University of Paris.");
    const words = control("input", {id: "words", type: "checkbox", checked: true});
    const call = () => {
      const text = input.value, parameters = {aggregation_strategy: words.checked ? "first" : "simple"};
      const show = async reply => {
        const entities = await reply.json();
        return [scroller("Entities", markedText(text, entities)), !entities.length && note("No entities.")];
      };
      return text.trim() && {...jsonCall(versionPath(model), {inputs: text, parameters}), show};
    };
    return {fields: [field("Text", input)], tools: [element("label.quiet", words, " Whole words")], call};
  },
});
