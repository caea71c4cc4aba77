// A recording, and what is said in it, with the times.
function clockTime(seconds) {
  const tenths = Math.round(10 * seconds);
  return `${Math.floor(tenths / 600)}:${fixed(tenths % 600 / 10, 1).padStart(4, "0")}`;
}

function transcript({language, duration, segments}) {
  const lines = segments.flatMap(({start, end, text}) => [
    element("dt.quiet", `${clockTime(start)} to ${clockTime(end)}`), control("dd", {dir: "auto"}, text.trim())]);
  return [segments.length ? scroller("Transcript", element("dl.transcript", ...lines)) : note("No speech was heard."),
          note(`Length ${clockTime(duration)}, text in ${language}.`)];
}

VIEWS.push({
  title: "Recording",
  suits: model => model.task === "speech",
  open(model) {
    const [drop, input] = fileField("Drop or choose a recording");
    const language = control("input.number", {id: "language", placeholder: "detect"});
    const translates = control("input", {id: "translate", type: "checkbox"});
    const call = () => input.files[0] && {
      path: `v1/audio/${translates.checked ? "translations" : "transcriptions"}`,
      form: {model: model.name, file: input.files[0], response_format: "verbose_json",
             ...language.value.trim() && {language: language.value.trim()}},
      show: async reply => transcript(await reply.json()),
    };
    const tools = [element("label.quiet", "Language ", language), element("label.quiet", translates, " Into English")];
    return {fields: [drop], tools, call};
  },
});
