// The parts that the page is made of. Whatever comes from the daemon or the user enters it as a text node or
// a value, never as markup. page.c joins all the script's files into one module, so they share their names.
const $ = id => document.getElementById(id);

// `kind` is a tag with any classes, as "span.quiet". Children that are false or missing are left out.
function element(kind, ...children) {
  const [tag, ...classes] = kind.split("."), made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children.filter(child => child || child === 0));
  return made;
}

const control = (kind, properties, ...children) => Object.assign(element(kind, ...children), properties);
const button = (title, onclick) => control("button", {type: "button", onclick}, title);
const textArea = (id, placeholder = "") => control("textarea", {id, placeholder, spellcheck: false, dir: "auto"});
const note = text => element("p.quiet", text);

function field(title, input) {
  return element("div.field", control("label", {htmlFor: input.id}, title), input);
}

// The workbench gives it the files that are dropped or pasted anywhere on the page.
function fileField(title) {
  const input = control("input", {id: "file", type: "file"});
  return [element("div.drop", field(title, input)), input];
}

// The keyboard can scroll only what takes the focus.
function scroller(title, content) {
  return control("div.scroller", {tabIndex: 0, role: "group", ariaLabel: title}, content);
}

// Each row is [label, a fraction from 0 to 1, the figure to print].
function bars(rows) {
  return element("ol.bars", ...rows.map(([label, fraction, figure]) => {
    const item = element("li", element("bdi", label), element("span", figure));
    item.style.setProperty("--part", Math.max(0, Math.min(1, fraction)));
    return item;
  }));
}

const fixed = (number, digits) => Number(number ?? NaN).toFixed(digits);
const scoreBars = findings => bars(findings.map(({label, score}) => [label, score, fixed(score, 3)]));
const brief = number => Number(number.toPrecision(3)).toLocaleString("en", {maximumFractionDigits: 3});
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const linesOf = text => text.split("\n").filter(line => line.trim());

// Gives a function that paints an element in its label's colour.
function palette() {
  const hues = new Map();
  return (label, painted) => {
    if (!hues.has(label)) hues.set(label, 215 + 137.5 * hues.size); // the golden angle keeps them apart
    painted.style.setProperty("--hue", hues.get(label));
    return painted;
  };
}

// Screen readers speak a live region again whenever it is written.
function setText(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

function save(name, content) {
  const href = URL.createObjectURL(new Blob([content], {type: "application/octet-stream"}));
  control("a", {href, download: name}).click();
  URL.revokeObjectURL(href);
}
