// A query, and documents in the order of their relevance to it.
VIEWS.push({
  title: "Ranking",
  suits: model => model.task === "reranking",
  open(model) {
    const query = control("input", {id: "query", dir: "auto", placeholder: "Where is the Louvre?"});
    const documents = textArea("texts", "Rome is in Italy.\nThe Louvre is a museum in Paris.");
    const call = () => {
      const texts = linesOf(documents.value);
      const show = async reply => {
        const ranked = (await reply.json()).map(({index, score}) => ({label: texts[index], score}));
        return [scroller("Ranking", scoreBars(ranked))];
      };
      return query.value && texts.length &&
        {...jsonCall(`${versionPath(model)}/rerank`, {query: query.value, texts}), show};
    };
    return {fields: [field("Query", query), field("Documents, one on each line", documents)], call};
  },
});
