// Searches the sections that bookglue/search.py lists, in place of Sphinx's whole pages.
Search.query = (query) => {
  const [, wanted] = Search._parseQuery(query); // stems, without stop words
  const stemmer = new Stemmer();
  const stems = new Map();
  const stem = (word) => stems.get(word) ?? stems.set(word, stemmer.stemWord(word)).get(word);
  const matches = (text) =>
    [...text.toLowerCase().matchAll(/[\p{L}\p{N}_]+/gu)]
      .map((match) => ({ at: match.index, stem: stem(match[0]) }))
      .filter((word) => wanted.has(word.stem));
  const hasAll = (words) => new Set(words.map((word) => word.stem)).size === wanted.size;
  const phrase = query.trim().toLowerCase();

  const found = SECTIONS.flatMap((section) => {
    const [heading, text] = [section.heading, section.text].map(matches);
    const parts = section.text.toLowerCase().split(phrase);
    const named = section.heading.toLowerCase().includes(phrase);
    if (!phrase || !(named || parts[1] !== undefined || (wanted.size && hasAll([...heading, ...text])))) return [];
    const inHeading = named || (wanted.size && hasAll(heading));
    const score = 100 * Boolean(inHeading) + 4 * Math.min(parts.length - 1, 10) + Math.min(text.length, 10);
    return [{ ...section, score, at: parts[1] === undefined ? (text[0]?.at ?? 0) : parts[0].length }];
  }).sort((a, b) => b.score - a.score);

  for (const { address, page, heading, text, at } of found) {
    const item = Search.output.appendChild(document.createElement("li"));
    const link = item.appendChild(document.createElement("a"));
    link.href = address;
    link.textContent = page === heading ? page : `${heading} (${page})`;
    const start = text.lastIndexOf(" ", Math.max(at - 100, 0)) + 1;
    const end = text.indexOf(" ", start + 260);
    const snippet = item.appendChild(document.createElement("p"));
    snippet.className = "context";
    snippet.textContent = (start ? "… " : "") + (end < 0 ? text.slice(start) : `${text.slice(start, end)} …`);
  }
  Search.stopPulse();
  Search.title.textContent = "Results";
  Search.status.textContent = `${found.length || "No"} ${found.length === 1 ? "section matches" : "sections match"}.`;
};
