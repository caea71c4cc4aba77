// How a model's versions share its traffic, and how far a shadow's answers are from the real ones.
const percent = fraction => `${brief(100 * fraction)}%`;

function trafficBars(first, last) {
  const shares = last("traffic_share").sort((a, b) => a.version - b.version);
  const requests = (samples, version) => total(ofVersion(samples("requests_total"), version));
  const counts = shares.map(({version}) => Math.max(0, requests(last, version) - requests(first, version)));
  const all = counts.reduce((sum, count) => sum + count, 0);
  const set = bars(shares.map(({version, value}) => [`v${version}`, value, percent(value)]));
  const seen = bars(shares.map(({version}, i) => [`v${version}`, counts[i] / all, percent(counts[i] / all)]));
  return [note("As set, of requests that name no version"), set,
          note(`As seen here in the last two minutes: ${counted(all, "request")}`), ...all ? [seen] : []];
}

function differenceColumns(buckets) {
  const counts = buckets.map(({value}, i) => value - (buckets[i - 1]?.value ?? 0)), most = Math.max(1, ...counts);
  const bound = ({label}, i) => label === "+Inf" ? `>${buckets[i - 1].label}`
    : +label ? `≤${label < 0.01 ? (+label).toExponential() : label}` : "0";
  return element("ol.columns", ...buckets.map((bucket, i) => {
    const item = element("li", element("span", counts[i].toLocaleString("en", {notation: "compact"})),
                         element("span.quiet", bound(bucket, i)));
    item.style.setProperty("--part", counts[i] / most);
    return item;
  }));
}

function shadowFigures(samples, version) {
  const own = metric => ofVersion(samples(`shadow_${metric}`), version);
  const outcomes = own("requests_total").filter(({label, value}) => value || label === "compared")
    .map(({label, value}) => `${value.toLocaleString("en")} ${label}`);
  const changed = total(own("class_differences_total")).toLocaleString("en");
  return [note(`v${version}: ${outcomes.join(", ")}; ${changed} with another class`),
          differenceColumns(own("difference_bucket"))];
}

function drawRollout(readings) {
  const last = readings.at(-1)?.samples ?? (() => []), shadows = last("shadow_class_differences_total");
  $("traffic").hidden = last("traffic_share").length < 2;
  $("shadow").hidden = !shadows.length;
  if (!$("traffic").hidden) $("shares").replaceChildren(...trafficBars(readings[0].samples, last));
  $("differences").replaceChildren(...shadows.flatMap(({version}) => shadowFigures(last, version)));
}
