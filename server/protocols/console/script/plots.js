// The chosen version's rate and latency over the last two minutes.
const PLOT_SECONDS = 120;

function roundUp(number) {
  const power = 10 ** Math.floor(Math.log10(number));
  return power * [1, 2, 5, 10].find(step => step * power >= number);
}

// `lines` has a function of two neighbouring readings for each of the plot's two lines.
function drawPlot(plot, readings, lines) {
  const series = Object.values(lines).map(line => readings.slice(1).map((after, i) => line(readings[i], after)));
  const top = roundUp(Math.max(0, ...series.flat().filter(Number.isFinite)) || 1);
  plot.querySelector(".top").textContent = brief(top);
  Object.keys(lines).forEach((name, index) => {
    const values = series[index], style = ["first", "second"][index], latest = values.findLast(Number.isFinite);
    const x = reading => PLOT_SECONDS + reading.time - readings.at(-1).time;
    const steps = values.map((value, i) => {
      const point = `${x(readings[i + 1])} ${100 - 100 * value / top}`;
      return isNaN(value) ? "" : isNaN(values[i - 1]) ? `M${point}h-1h1` : `L${point}`;
    });
    plot.querySelector(`path.${style}`).setAttribute("d", steps.join(""));
    plot.querySelector(`span.${style}`).textContent = `${name} ${latest === undefined ? "–" : brief(latest)}`;
  });
}

function drawPlots({readings}) {
  const rate = field => (before, after) => Math.max(0, after[field] - before[field]) / (after.time - before.time);
  const latency = fraction => (before, after) => quantile(before.buckets, after.buckets, fraction);
  drawPlot($("rate"), readings, {all: rate("all"), failed: rate("failed")});
  drawPlot($("latency"), readings, {median: latency(0.5), p99: latency(0.99)});
  drawRollout(readings);
}

function addReading(model, text) {
  const samples = readMetrics(text, model.name), time = performance.now() / 1000;
  const requests = ofVersion(samples("requests_total"), model.version);
  model.readings = model.readings.filter(reading => reading.time > time - PLOT_SECONDS);
  model.readings.push({time, samples, all: total(requests),
                       failed: total(requests.filter(({label}) => label !== "200")),
                       buckets: ofVersion(samples("request_duration_seconds_bucket"), model.version)});
  drawPlots(model);
}
