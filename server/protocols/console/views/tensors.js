// Any model's signature, and a sample request to edit.
const MOST_ELEMENTS = 1e6, LONGEST_REPLY = 100000;

const typeOf = port => port.onnx_type ?? port.dtype.slice("DT_".length).toLowerCase();

function describe(port) {
  const {dim, unknown_rank} = port.tensor_shape;
  const sizes = dim.map(({size, name}) => size < 0 ? name || "?" : size);
  return typeOf(port) + (unknown_rank ? "" : ` [${sizes.join(", ")}]`) + (port.optional ? ", optional" : "");
}

function portsCard(title, ports) {
  const rows = Object.values(ports).flatMap(port => [element("dt", port.name), element("dd.quiet", describe(port))]);
  return element("section.card", element("h3", title), control("dl.ports", {id: title.toLowerCase()}, ...rows));
}

function sampleElement(type) {
  if (type.includes("complex")) return "[0.5,0]";
  if (type.includes("string")) return '"1"';
  if (type.includes("bool")) return "true";
  return type.includes("int") ? "1" : "0.5";
}

function sampleSizes({tensor_shape: shape}, free) {
  return shape.unknown_rank ? [1] : shape.dim.map(({size}, axis) => size >= 0 ? +size : axis ? free : 1);
}

function sampleValue(port, free) {
  const type = typeOf(port), mapped = type.match(/map\(\w+, *(.*)/)?.[1];
  const nest = (inner, size) => `[${Array(size).fill(inner).join(", ")}]`;
  const item = mapped ? `{"1":${sampleElement(mapped)}}` : sampleSizes(port, free).reduceRight(nest, sampleElement(type));
  return type.startsWith("seq") ? `[${item}]` : item;
}

// Empty if it would be too large.
function sampleRequest(inputs, free) {
  const count = port => sampleSizes(port, free).reduce((product, size) => product * (size || 1), 1);
  if (inputs.reduce((sum, port) => sum + count(port), 0) > MOST_ELEMENTS) return "";
  return `{"inputs": {${inputs.map(port => `\n  ${JSON.stringify(port.name)}: ${sampleValue(port, free)}`).join(",")}\n}}`;
}

// Adds only white space: JSON.parse would round 64-bit integers and refuse NaN.
function spacedReply(text) {
  const spaced = text.slice(0, LONGEST_REPLY).replace(/"(?:[^"\\]|\\.)*"|[,:]/g, (token, at) =>
    token.length > 1 ? token : token + (token === "," && '"{['.includes(text[at + 1]) ? "\n " : " "));
  // Browsers would break a line at the minus sign of an exponent.
  const parts = spaced.split(/(-?\d[\d.]{0,20}e-\d+)/).map((part, i) => i % 2 ? element("span", part) : part);
  if (text.length > LONGEST_REPLY) parts.push(`\n... and ${text.length - LONGEST_REPLY} more characters`);
  return element("pre", ...parts);
}

VIEWS.push({
  title: "Tensors",
  suits: () => true,
  leads: model => !model.task && !(model.columns?.length > 1),
  open(model) {
    const inputs = Object.values(model.signature.inputs).filter(port => !port.optional);
    const request = textArea("request", "Where a sample is too large to edit here, `onnxd inspect --sample json` writes one.");
    const size = control("input.number", {id: "size", type: "number", min: 1, value: 1});
    const show = async reply => [scroller("Reply", spacedReply(await reply.text()))];
    const call = () => ({path: `v1/${versionPath(model)}:predict`, body: request.value, show});
    const fill = () => {
      request.value = sampleRequest(inputs, Math.max(1, Math.floor(size.value)));
      showCurl(call());
    };
    size.onchange = fill;
    fill();
    const hasFree = inputs.some(port => port.tensor_shape.dim.slice(1).some(({size}) => size < 0));
    return {above: [portsCard("Inputs", model.signature.inputs), portsCard("Outputs", model.signature.outputs)],
            fields: [field("Request", request)], call,
            tools: [control("label.quiet", {hidden: !hasFree}, "Free sizes ", size), button("New sample", fill)]};
  },
});
