// Search, order and keys. The page is whole without them. Users' text is only ever read here, or
// written back as text.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const [search, order, found] = ["search", "order", "found"].map(id => document.getElementById(id));
const index = document.querySelector(".index");

// Case, accents and the vowel points of Hebrew and Arabic make no difference to a search.
const folded = text => text.normalize("NFKD").toLowerCase()
  .replace(/[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]/g, "").replaceAll("ς", "σ");
const textOf = (card, selector) => folded(all(selector, card).map(each => each.textContent).join(" "));

const clusters = new Map(all(".card").map(card => [card.dataset.cluster, {
  card,
  number: +card.dataset.cluster,
  title: card.querySelector("h3 .title").textContent,
  line: index.querySelector(`[data-cluster="${card.dataset.cluster}"]`),
  marks: [],
}]));
for (const mark of all("#map [data-cluster], #tree [data-cluster]")) {
  clusters.get(mark.dataset.cluster).marks.push(mark);
}

const collator = new Intl.Collator(undefined, {numeric: true});
const by = (key, sign = 1) => (a, b) => sign * (a.card.dataset[key] - b.card.dataset[key]);
const ORDERS = {
  size: by("size", -1), smallest: by("size"), rank: by("rank"), number: by("cluster"),
  rising: by("change", -1), falling: by("change"), branch: by("branch"),
  title: (a, b) => collator.compare(a.title, b.title),
};

// 0 for a cluster's number, then 1, 2 or 3 if its title, terms or examples are needed; else -1.
function closeness(cluster, words) {
  if (words.length === 1 && words[0].replace(/^#/, "") === String(cluster.number)) return 0;
  cluster.texts ??= ["h3 .title", "h3 .title, .terms", "h3 .title, .terms, .rows, .class"]
    .map(selector => textOf(cluster.card, selector));
  return cluster.texts.findIndex(text => words.every(word => text.includes(word))) + 1 || -1;
}

function arrange(parent, children) {
  if (children.some((child, place) => parent.children[place] !== child)) parent.prepend(...children);
}

// Unfold the matches that are folded away, and paint them all.
function reveal(shown, words) {
  for (const details of all("details[data-by-search]")) {
    details.open = false;
    delete details.dataset.bySearch;
  }
  const painted = new Highlight();
  for (const {card} of words.length ? shown.slice(0, 50) : []) {
    const inSight = textOf(card, ":scope > :is(h3, .terms, .rows)");
    const unseen = words.filter(word => !inSight.includes(word));
    for (const details of all("details:not([open])", card)) {
      if (unseen.some(word => textOf(details, "ul").includes(word))) {
        details.open = true;
        details.dataset.bySearch = "";
      }
    }
    for (const part of all("h3 .title, .terms, .rows", card)) paint(part, words, painted);
  }
  CSS.highlights.set("found", painted);
}

function paint(part, words, painted) {
  const walker = document.createTreeWalker(part, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode());) {
    const text = folded(node.data);
    if (text.length !== node.data.length) continue;  // its places would be wrong
    for (const word of words) {
      for (let at = text.indexOf(word); at >= 0; at = text.indexOf(word, at + word.length)) {
        painted.add(new StaticRange({
          startContainer: node, startOffset: at, endContainer: node, endOffset: at + word.length,
        }));
      }
    }
  }
}

function update() {
  const words = folded(search.value).split(/[\s,]+/).filter(Boolean);
  for (const cluster of clusters.values()) {
    cluster.closeness = words.length ? closeness(cluster, words) : 0;
    cluster.card.hidden = cluster.line.hidden = cluster.closeness < 0;
    for (const mark of cluster.marks) mark.classList.toggle("dimmed", cluster.closeness < 0);
  }
  const shown = [...clusters.values()].filter(cluster => cluster.closeness >= 0)
    .sort((a, b) => a.closeness - b.closeness || ORDERS[order.value](a, b));
  arrange(document.querySelector("#clusters .cards"), shown.map(cluster => cluster.card));
  arrange(index, shown.map(cluster => cluster.line));
  index.scrollTop = 0;
  stopAt(index, linksOf(index)[0]);
  found.value = words.length ? `${shown.length} of ${clusters.size}` : "";
  for (const note of all(".nothing")) note.hidden = shown.length > 0;
  if (CSS.highlights) reveal(shown, words);
}

function showResults() {
  const isPastOverview = index.getBoundingClientRect().top < 0;
  update();
  if (isPastOverview) document.getElementById("clusters").scrollIntoView();
}

function visit(card) {
  if (!card || card.hidden) return;
  location.replace(`#${card.id}`);
  card.scrollIntoView();
  card.focus({preventScroll: true});
}

// A list is one tab stop, within which the arrow keys move.
const linksOf = list => all("li:not([hidden]) > a", list);

function stopAt(list, link) {
  for (const each of all("a", list)) each.tabIndex = each === link ? 0 : -1;
}

function walk(event) {
  const list = event.currentTarget, links = linksOf(list), at = links.indexOf(event.target);
  const steps = {ArrowDown: 1, ArrowUp: -1, PageDown: 15, PageUp: -15, End: Infinity, Home: -Infinity};
  if (!(event.key in steps) || at < 0) return;
  event.preventDefault();
  const link = links[Math.max(0, Math.min(links.length - 1, at + steps[event.key]))];
  stopAt(list, link);
  link.focus();
}

function onKey(event) {
  const {key, target} = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (target === search) {
    if (key === "Enter") visit(document.querySelector(".card:not([hidden])"));
    else if (key === "ArrowDown") linksOf(index)[0]?.focus();
    else if (key === "Escape") clearSearch();
    else return;
  } else if (key === "/") {
    search.focus();
    search.select();
  } else if (target.closest(".card") && (key === "ArrowRight" || key === "ArrowLeft")) {
    visit(target.closest(".card")[key === "ArrowRight" ? "nextElementSibling" : "previousElementSibling"]);
  } else return;
  event.preventDefault();
}

function clearSearch() {
  search.value = "";
  update();
}

// A caption says what is under the pointer, and goes back to its own words afterwards.
function readOut(figure, describe) {
  const readout = figure.querySelector(".readout"), usual = readout.textContent;
  const show = event => { readout.textContent = describe(event) ?? usual; };
  figure.addEventListener("pointermove", show);
  figure.addEventListener("pointerdown", show);
  figure.addEventListener("pointerleave", event => {
    if (event.pointerType !== "touch") readout.textContent = usual;
  });
}

function describePeriod(event) {
  const chart = event.currentTarget.querySelector("svg"), box = chart.getBoundingClientRect();
  const {periods, totals} = document.getElementById("trends").dataset, names = periods.split(",");
  const at = Math.floor(names.length * (event.clientX - box.left) / box.width);
  if (!(at in names)) return null;
  const [count, total] = [chart.dataset.counts, totals].map(all => (+all.split(" ")[at]).toLocaleString("en"));
  return `${names[at]}: ${count}` + (chart.closest(".card") ? ` of ${total}` : "");
}

function pointOnMap(event) {
  const number = event.target.closest("[data-cluster]")?.dataset.cluster;
  document.querySelector("#map .pointed")?.classList.remove("pointed");
  if (number) document.querySelector(`#map a[data-cluster="${number}"]`)?.classList.add("pointed");
}

if (index) {
  for (const list of all(".walk")) {
    stopAt(list, linksOf(list)[0]);
    list.addEventListener("keydown", walk);
  }
  for (const figure of all(".trend")) readOut(figure, describePeriod);
  for (const map of all("#map")) {
    readOut(map, event => event.target.closest("a")?.querySelector("title").textContent);
  }
  for (const type of ["pointerover", "pointerleave", "focusin"]) index.addEventListener(type, pointOnMap);
  search.addEventListener("input", showResults);
  order.addEventListener("change", showResults);
  document.addEventListener("keydown", onKey);
  // A link may lead to a card that the search has hidden.
  document.addEventListener("click", event => {
    const target = event.target.closest("a")?.getAttribute("href");
    if (target && document.querySelector(target).hidden) clearSearch();
  });
  for (const controls of all(".controls")) controls.hidden = false;
}
