// What matches a query. Nothing here knows the page.

// Case, accents, the kind of apostrophe, and the vowel points of Hebrew and Arabic make no difference.
const folded = text => text.replace(/[’‘ʼ´`′]/g, "'").normalize("NFKD").toLowerCase()
  .replace(/[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]/g, "").replaceAll("ς", "σ");
const PUNCTUATION = /^[\s'"“”„«»「」(¿¡#]+|[\s'"“”„«»「」).?!:;。؟]+$/g;
const bare = text => text.replace(PUNCTUATION, "") || text.trim();
const wordsOf = text => folded(text).split(/[\s,_、،]+/).map(bare).filter(Boolean);
const escaped = text => text.replace(/[$()*+./?[\\\]^{|}]/g, "\\$&");
const keyOf = text => wordsOf(text).join(" ");

// A pattern for a word with its other endings, so that "cards" finds "card", and "topping" "topped".
function formsOf(word) {
  const stem = word.replace(/('s|(?<!s)s)$/, "").replace(/(?<=...)(ing|i?ed|i?e|y)$/, "").replace(/(?<=..)(.)\1$/, "$1");
  return /^[a-z]{3,}$/.test(stem) ? [`${stem}${stem.at(-1)}?(?:e|y|s|i?e[sd]|ing)?(?![a-z])`] : [];
}

// A number is never found inside a longer one, nor a short word inside another: 574 is not in
// 1574, nor "pin" in "shopping". Longer words are, as German needs.
function patternOf(word) {
  const alphabet = "[\\p{sc=Latin}\\p{sc=Greek}\\p{sc=Cyrillic}]", atStart = `(?<!${alphabet})`;
  const letters = [...word.replace(/(?<=.)'/g, "")].map(escaped);
  const isShort = letters.length < 5 && new RegExp(`^${alphabet}`, "u").test(word);
  const before = /^\d/.test(word) ? "(?<!\\d)" : isShort ? atStart : "", after = /\d$/.test(word) ? "(?!\\d)" : "";
  const forms = formsOf(word).map(form => atStart + form);
  return new RegExp([...forms, before + letters.join("'?") + after].join("|"), "u");
}

const idOf = name => bare(folded(name));

function queryOf(text) {
  const words = wordsOf(text).map(patternOf), id = idOf(text);
  // 1042 is a part of T1042 and of 2024/1042.txt, but not of 11042 or 7a1042b.
  const partOfId = new RegExp(`(?:^|[^\\p{L}\\p{N}]|^\\p{L}+(?=\\d))${escaped(id)}(?![\\p{L}\\p{N}])`, "u");
  return {id, partOfId, key: keyOf(text), words, isIn: within => words.every(word => word.test(within))};
}

// Rows by their ids come first, then those with the words as they were typed, then the others.
function findRows(rows, query) {
  const found = [[], [], [], []];
  for (const row of rows) {
    row.id ??= idOf(row.name);
    row.folded ??= row.text && folded(row.text);
    if (row.id.includes(query.id) && query.partOfId.test(row.id)) found[row.id === query.id ? 0 : 1].push(row);
    else if (query.isIn(row.folded)) found[row.folded.includes(query.key) ? 2 : 3].push(row);
  }
  return found.flat();
}

// The reverse of searchable.py.
async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), character => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return (await new Response(stream).text()).trimEnd().split("\n").flatMap(line => {
    const [names, clusters, texts] = JSON.parse(line);
    return names.split("\n").map((name, at) => {
      const text = texts[at] ?? "";
      return {name, cluster: clusters[at], text, start: text.split("\t", 1)[0]};
    });
  });
}
