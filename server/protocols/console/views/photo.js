// A photo with its labels, or with boxes on it.
async function drawPhoto(file, objects, paint) {
  const {canvas, width, height} = await drawUpright(file);
  const figure = element("div.photo", canvas, ...objects.map(({label, box}) => {
    const frame = paint(label, element("div.box", element("bdi", label)));
    const inset = [box.ymin / height, 1 - box.xmax / width, 1 - box.ymax / height, box.xmin / width];
    frame.style.inset = inset.map(part => `${100 * Math.max(0, part)}%`).join(" ");
    return frame;
  }).reverse()); // the surest on top
  figure.style.setProperty("--aspect", width / height);
  return figure;
}

async function photoFindings(file, findings) {
  const paint = palette(), objects = findings.filter(({box}) => box), scores = scoreBars(findings);
  objects.forEach(({label}, i) => paint(label, scores.children[i]).classList.add("painted"));
  const photo = await drawPhoto(file, objects, paint).catch(() => note("This browser cannot show the photo."));
  return [element("div.beside", photo, findings.length ? scroller("Labels", scores) : note("Nothing was found."))];
}

VIEWS.push({
  title: "Photo",
  suits: model => ["image-classification", "object-detection"].includes(model.task),
  open(model) {
    const [drop, input] = fileField("Drop, paste or choose a photo");
    const call = () => {
      const [file] = input.files, show = async reply => photoFindings(file, await reply.json());
      return file && {path: versionPath(model), headers: {"Content-Type": "application/octet-stream"}, body: file, show};
    };
    return {fields: [drop], call, isWide: true};
  },
});
