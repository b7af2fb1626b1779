// Search, order and keys. The page is whole without them. Users' text is only ever read here, or
// written back as text.
"use strict";

{% include "search.js" %}

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const [search, order, found, matches] = ["search", "order", "found", "matches"].map(id => document.getElementById(id));
const index = document.querySelector(".index");
const textOf = (card, selector) => folded(all(selector, card).map(each => each.textContent).join(" "));
const ROWS_LISTED = 50, ROWS_ON_A_CARD = 3, CARDS_PAINTED = 50;

const clusters = new Map(all(".card").map(card => [+card.dataset.cluster, {
  card,
  number: +card.dataset.cluster,
  title: card.querySelector("h3 .title").textContent,
  line: index.querySelector(`[data-cluster="${card.dataset.cluster}"]`),
  marks: [],
}]));
for (const mark of all("#map [data-cluster], #tree [data-cluster]")) {
  clusters.get(+mark.dataset.cluster).marks.push(mark);
}
const classes = JSON.parse(matches.dataset.classes).map(([name, counts]) => ({name, key: keyOf(name), counts}));
// Only the examples, unless the page has all the rows packed.
let rows = [...clusters.values()].flatMap(({card, number}) => all(".rows li", card).map(example => {
  const text = example.querySelector("p")?.textContent ?? "";
  return {name: example.querySelector("bdi").textContent, cluster: number, text, start: text};
}));

const collator = new Intl.Collator(undefined, {numeric: true});
// A cluster that lacks the value comes last, either way.
const by = (key, sign = 1) => (a, b) => (sign * a.card.dataset[key] - sign * b.card.dataset[key])
  || (key in b.card.dataset) - (key in a.card.dataset);
const ORDERS = {
  size: by("size", -1), smallest: by("size"), rank: by("rank"), number: by("cluster"),
  rising: by("change", -1), falling: by("change"), branch: by("branch"),
  title: (a, b) => collator.compare(a.title, b.title),
};
const chosenOrder = () => ORDERS[order.value] ?? by(order.value.replace("-", ""), order.value[0] === "-" ? -1 : 1);

// How directly a cluster answers a query, from 0 up; -1 if it does not.
function closeness(cluster, query) {
  cluster.texts ??= ["h3 .title", "h3 .title, .terms, .markers bdi", "h3 .title, .terms, .markers bdi, .rows p, .bare, .class"]
    .map(selector => textOf(cluster.card, selector));
  const [inTitle, inTerms, onCard] = cluster.texts.map(query.isIn);
  return [
    query.id === String(cluster.number), cluster.rows[0]?.id === query.id, cluster.nOfClass > 0,
    inTitle, inTerms, onCard || cluster.rows.length > 0,
  ].indexOf(true);
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const counted = count => `${count.toLocaleString("en")} ${count === 1 ? matches.dataset.one : matches.dataset.many}`;
const showRow = row => element("p", {className: "match", dir: row.start ? "auto" : ""},
  element("small", {}, element("bdi", {}, row.name)), " ", row.start);

function listRows(matching) {
  matches.querySelector("h2").textContent = `${counted(matching.length)} found`
    + (matching.length > ROWS_LISTED ? `; here are the first ${ROWS_LISTED}` : "");
  matches.querySelector("h2").hidden = !matching.length;
  matches.querySelector("ol").replaceChildren(...matching.slice(0, ROWS_LISTED).map(row => {
    const link = clusters.get(row.cluster)?.line.firstElementChild.cloneNode(true);
    for (const extra of link ? all("svg, .size", link) : []) extra.remove();
    link?.removeAttribute("tabindex");
    return element("li", {}, showRow(row), link ?? element("span", {className: "about"}, "In no cluster"));
  }));
}

// Say on a card why it was found, if that is for its rows.
function explain({card, rows, nOfClass}, namedClass) {
  card.querySelector(".why")?.remove();
  const parts = [];
  if (nOfClass) parts.push(element("p", {className: "about"}, `${counted(nOfClass)} labelled `, element("bdi", {}, namedClass.name)));
  if (rows.length) parts.push(element("h4", {}, `${counted(rows.length)} found`), ...rows.slice(0, ROWS_ON_A_CARD).map(showRow));
  if (parts.length) card.querySelector(".about").after(element("div", {className: "why"}, ...parts));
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
  for (const {card} of words.length ? shown.slice(0, CARDS_PAINTED) : []) {
    const inSight = textOf(card, ":scope > :is(h3, .terms, .markers, .rows)");
    const unseen = words.filter(word => !word.test(inSight));
    for (const details of all("details:not([open])", card)) {
      if (unseen.some(word => word.test(textOf(details, "ul")))) {
        details.open = true;
        details.dataset.bySearch = "";
      }
    }
    for (const part of all("h3 .title, .terms, .markers bdi, .rows, .match", card)) paint(part, words, painted);
  }
  for (const part of all(".match", matches)) paint(part, words, painted);
  CSS.highlights.set("found", painted);
}

function paint(part, words, painted) {
  const walker = document.createTreeWalker(part, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode());) {
    const text = folded(node.data);
    if (text.length !== node.data.length) continue;  // its places would be wrong
    for (const use of words.flatMap(word => [...text.matchAll(new RegExp(word, "gu"))])) {
      painted.add(new StaticRange({
        startContainer: node, startOffset: use.index, endContainer: node, endOffset: use.index + use[0].length,
      }));
    }
  }
}

function update() {
  const query = queryOf(search.value), isSearch = query.words.length > 0;
  const matching = isSearch ? findRows(rows, query) : [];
  const namedClass = isSearch && classes.find(each => each.key === query.key);
  for (const cluster of clusters.values()) cluster.rows = [];
  for (const row of matching) clusters.get(row.cluster)?.rows.push(row);
  for (const cluster of clusters.values()) {
    cluster.nOfClass = namedClass?.counts?.[cluster.number] ?? 0;
    cluster.closeness = isSearch ? closeness(cluster, query) : 0;
    cluster.card.hidden = cluster.line.hidden = cluster.closeness < 0;
    for (const mark of cluster.marks) mark.classList.toggle("dimmed", cluster.closeness < 0);
    explain(cluster, namedClass);
  }
  const byRows = (a, b) => order.selectedIndex ? 0 : b.nOfClass - a.nOfClass || b.rows.length - a.rows.length;
  const byChoice = chosenOrder();
  const shown = [...clusters.values()].filter(cluster => cluster.closeness >= 0)
    .sort((a, b) => a.closeness - b.closeness || byRows(a, b) || byChoice(a, b));
  arrange(document.querySelector("#clusters .cards"), shown.map(cluster => cluster.card));
  arrange(index, shown.map(cluster => cluster.line));
  index.scrollTop = 0;
  stopAt(index, linksOf(index)[0]);
  listRows(matching);
  found.value = isSearch ? `${shown.length} of ${clusters.size}` : "";
  for (const part of all("#matches, #clusters .scope")) part.hidden = !isSearch;
  for (const levels of all("#levels")) levels.hidden = isSearch;
  for (const note of all(".nothing")) note.hidden = shown.length > 0;
  if (CSS.highlights) reveal(shown, query.words);
}

// A search is one step of the browser's history, however many keys it takes.
function remember() {
  const step = history.state?.isTyped ? "replaceState" : "pushState";
  history[step]({query: search.value, isTyped: true}, "");
}

function recall() {
  // A link has just made this step, so it keeps the search as it is.
  if (!history.state) history.replaceState({query: search.value}, "");
  if (history.state.query === search.value) return;
  search.value = history.state.query;
  update();
}

function showResults() {
  const isPastOverview = index.getBoundingClientRect().top < 0;
  update();
  const hasCards = document.querySelector(".card:not([hidden])");
  if (isPastOverview) document.getElementById(hasCards ? "clusters" : "matches").scrollIntoView();
}

// Going from card to card takes one step of the history in all.
function visit(card, step = "replace") {
  if (!card || card.hidden) return;
  location[step](`#${card.id}`);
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
    if (key === "Enter") visit(document.querySelector(".card:not([hidden])"), "assign");
    else if (key === "ArrowDown") linksOf(index)[0]?.focus();
    else if (key === "Escape" && search.value) {
      clearSearch();
      remember();
    } else return;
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

function describeOnMap(event) {
  const number = event.target.closest("[data-cluster]")?.dataset.cluster;
  return document.querySelector(`#map a[data-cluster="${number}"] title`)?.textContent;
}

// The enlarged map opens on the first cluster of the list, for its corners are empty.
function centreMap() {
  const scroller = document.querySelector("#map .scroller"), frame = scroller.getBoundingClientRect();
  const first = clusters.get(+index.firstElementChild.dataset.cluster);
  const disc = first.marks[0].querySelector("circle").getBoundingClientRect();
  scroller.scrollBy(
    disc.x + disc.width / 2 - frame.x - frame.width / 2, disc.y + disc.height / 2 - frame.y - frame.height / 2);
}

if (index) {
  for (const list of all(".walk")) {
    stopAt(list, linksOf(list)[0]);
    list.addEventListener("keydown", walk);
  }
  for (const figure of all(".trend")) readOut(figure, describePeriod);
  for (const map of all("#map")) {
    readOut(map, describeOnMap);
    for (const type of ["pointerover", "pointerleave"]) map.addEventListener(type, pointOnMap);
    map.querySelector("input").addEventListener("change", centreMap);
  }
  for (const type of ["pointerover", "pointerleave", "focusin"]) index.addEventListener(type, pointOnMap);
  search.addEventListener("input", () => {
    remember();
    showResults();
  });
  addEventListener("popstate", recall);
  order.addEventListener("change", showResults);
  document.addEventListener("keydown", onKey);
  // A link may lead to what the search has hidden, or to a group that is folded away.
  document.addEventListener("click", event => {
    const target = event.target.closest("a")?.getAttribute("href");
    let part = target && document.querySelector(target);
    if (part?.closest("[hidden]")) clearSearch();
    for (; (part = part?.closest("details")); part = part.parentElement) part.open = true;
  });
  for (const controls of all(".controls")) controls.hidden = false;
  recall();
  if (matches.dataset.rows) unpack(matches.dataset.rows).then(unpacked => {
    rows = unpacked;
    matches.removeAttribute("aria-busy");
    if (search.value) update();
  });
}
