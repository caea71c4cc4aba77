// Sentences, and the cosine of each pair of their embeddings.
const MOST_COMPARED = 30;

function cosine(a, b) {
  const dot = (x, y) => x.reduce((sum, value, i) => sum + value * y[i], 0);
  return dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b));
}

function similarityTable(texts, vectors) {
  const cell = similarity => {
    const made = element("td.heat", fixed(similarity, 2));
    made.style.setProperty("--part", Math.max(0, similarity) ** 2);
    return made;
  };
  const head = element("tr", element("td"), ...vectors.map((_, i) => element("th", i + 1)));
  const rows = vectors.map((vector, i) => element(
    "tr", control("th", {scope: "row"}, element("span.quiet", `${i + 1} `), element("bdi", texts[i])),
    ...vectors.map(other => cell(cosine(vector, other)))));
  return element("table.matrix", element("thead", head), element("tbody", ...rows));
}

VIEWS.push({
  title: "Similarity",
  suits: model => model.task === "embeddings",
  open(model) {
    const input = textArea("texts", "A cat sleeps on the mat.\nThe kitten is napping.\nRates rose again.");
    const call = () => {
      const texts = linesOf(input.value);
      const show = async reply => {
        const vectors = await reply.json();
        return [scroller("Similarities", similarityTable(texts, vectors.slice(0, MOST_COMPARED))),
                note(`Cosines of vectors of ${counted(vectors[0].length, "number")}; 1 is most alike.`),
                texts.length > MOST_COMPARED && note(`These are the first ${MOST_COMPARED} of ${texts.length}.`)];
      };
      return texts.length && {...jsonCall(`${versionPath(model)}/embed`, {inputs: texts}), show};
    };
    return {fields: [field("Sentences, one on each line", input)], call};
  },
});
