// Texts, and the likeliest labels of each.
VIEWS.push({
  title: "Labels",
  suits: model => model.task === "text-classification",
  open(model) {
    const input = textArea("texts", "I would watch it again.\nThe parcel never came.");
    const call = () => {
      const texts = linesOf(input.value);
      const show = async reply => [scroller("Labels", element("div", ...(await reply.json()).map(
        (labels, i) => element("div.labelled", control("p", {dir: "auto"}, texts[i]), scoreBars(labels)))))];
      return texts.length && {...jsonCall(versionPath(model), {inputs: texts, parameters: {top_k: 5}}), show};
    };
    return {fields: [field("Texts, one on each line", input)], call};
  },
});
