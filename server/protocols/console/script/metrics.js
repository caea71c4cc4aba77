// Reads one model's part of /metrics.

// Gives a function from a metric's name to its samples: {version, label, value}, with the last label if any.
function readMetrics(text, modelName) {
  const start = `{model="${modelName.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}",version="`;
  const samples = text.split("\n").flatMap(line => {
    const at = line.indexOf("{");
    if (!line.startsWith(start, at)) return [];
    const [, version, label, value] = line.slice(at + start.length).match(/^(\d+)"(?:.*="(.*)")?} (\S+)$/);
    return {metric: line.slice(0, at), version, label, value: +value};
  });
  return metric => samples.filter(sample => sample.metric === `onnxd_${metric}`);
}

const total = samples => samples.reduce((sum, {value}) => sum + value, 0);
const ofVersion = (samples, version) => samples.filter(sample => sample.version === version);

// In milliseconds, interpolated within a bucket. NaN if no request succeeded between the two sets of buckets.
function quantile(before, after, fraction) {
  const counts = after.map(({value}, i) => value - before[i]?.value);
  const rank = fraction * counts.at(-1);
  if (!(rank > 0)) return NaN;
  const i = counts.findIndex(count => count >= rank), below = counts[i - 1] ?? 0;
  const low = +(after[i - 1]?.label ?? 0), high = +after[i].label || low;
  return 1000 * (low + (high - low) * (rank - below) / (counts[i] - below));
}
