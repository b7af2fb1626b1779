// What matches a query. Nothing here knows the page.

// Case, accents, the kind of apostrophe, and the vowel points of Hebrew and Arabic make no difference.
const folded = text => text.replace(/[’‘ʼ´`′]/g, "'").normalize("NFKD").toLowerCase()
  .replace(/[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]/g, "").replaceAll("ς", "σ");
const PUNCTUATION = /^[\s'"“”„«»「」(¿¡#]+|[\s'"“”„«»「」).?!:;。؟]+$/g;
const bare = text => text.replace(PUNCTUATION, "") || text.trim();
const wordsOf = text => folded(text).split(/[\s,_、،]+/).map(bare).filter(Boolean);
const keyOf = text => wordsOf(text).join(" ");

// So that "cards" finds "card", and "charging" finds "charged".
function stemOf(word) {
  if (!/^[a-z]+('s)?$/.test(word)) return word;
  const stem = word.replace(/('s|(?<!s)s)$/, "").replace(/(?<=...)(ing|i?ed)$|(?<=....)(i?e|y)$/, "");
  return stem.length < 3 ? word : /(ing|ed)$/.test(word) ? stem.replace(/(?<=..)(.)\1$/, "$1") : stem;
}

// A number is never found inside a longer one, nor a short word inside another: 574 is not in
// 1574, nor "pin" in "shopping". Longer words are, as German and Arabic need.
function patternOf(word) {
  const letters = [...stemOf(word).replace(/(?<=.)'/g, "")];
  const isShort = letters.length < 5 && /^[\p{sc=Latin}\p{sc=Greek}\p{sc=Cyrillic}]/u.test(word);
  const before = /^\d/.test(word) ? "(?<!\\d)" : isShort ? "(?<![\\p{sc=Latin}\\p{sc=Greek}\\p{sc=Cyrillic}])" : "";
  const body = letters.map(letter => letter.replace(/[$()*+./?[\\\]^{|}]/, "\\$&")).join("'?");
  return new RegExp(before + body + (/\d$/.test(word) ? "(?!\\d)" : ""), "u");
}

const idOf = name => bare(folded(name));

function queryOf(text) {
  const words = wordsOf(text).map(patternOf);
  return {id: idOf(text), key: keyOf(text), words, isIn: within => words.every(word => word.test(within))};
}

// The row of that id comes first, then those with the words as they were typed, then the others.
function findRows(rows, query) {
  const found = [[], [], []];
  for (const row of rows) {
    row.id ??= idOf(row.name);
    row.folded ??= row.text ? `${row.id} ${folded(row.text)}` : row.id;
    if (row.id === query.id) found[0].push(row);
    else if (query.isIn(row.folded)) found[row.folded.includes(query.key) ? 1 : 2].push(row);
  }
  return found.flat();
}

// The reverse of searchable.py.
async function unpack(packed) {
  if (!packed) return [];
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
