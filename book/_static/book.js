// What the theme leaves undone on a phone, in the dark, and on a page that is opened from disk.
{
  const all = (selector) => [...document.querySelectorAll(selector)];
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

  // The dark theme inverts a figure. Its photographs are then laid over it again, as they were.
  function sparePhotographs() {
    for (const picture of all(".cav-picture:not([data-as-drawn=''])")) {
      const { style } = picture.appendChild(make("div", { className: "cav-as-drawn" }));
      style.backgroundImage = `url(${picture.querySelector("img").src})`;
      style.clipPath = `polygon(${picture.dataset.asDrawn})`;
    }
  }

  function letFiguresEnlarge() {
    for (const frame of all(".text_html:has(> .cav-picture), .cav-frames:has(.cav-picture)")) {
      const button = make("button", { className: "cav-enlarge", textContent: "Tap to enlarge" });
      frame.after(button);
      function toggle(event) {
        if (!button.offsetParent) return; // a wide screen needs none of this
        const share = (event.clientX - frame.getBoundingClientRect().left) / frame.clientWidth;
        const large = frame.classList.toggle("cav-large");
        button.textContent = large ? "Scroll sideways, or tap to shrink" : "Tap to enlarge";
        if (event.target !== button) frame.scrollLeft = share * (frame.scrollWidth - frame.clientWidth);
      }
      for (const each of [frame, button]) each.addEventListener("click", toggle);
    }
  }

  function markWhatScrolls() {
    const boxes = "div.math, .pst-scrollable-table-container, .text_html:not(:has(.cav-picture)), pre";
    for (const box of all(`article :is(${boxes})`)) {
      const hint = make("div", { className: "cav-more", textContent: "scroll for more →", hidden: true });
      hint.setAttribute("aria-hidden", true);
      box.after(hint);
      const observer = new ResizeObserver(() => (hint.hidden = box.scrollWidth <= box.clientWidth + 2));
      for (const each of [box, ...box.querySelectorAll(":scope > *:not(span), table")]) observer.observe(each);
    }
  }

  // From disk, a browser shows a notebook's JSON where it was asked to save it. It may still run
  // the script that bookglue/downloads.py puts beside the notebook.
  function saveFromDisk(link) {
    window.saveNotebook = (download, text) =>
      make("a", { download, href: URL.createObjectURL(new Blob([text])) }).click();
    document.head.append(make("script", { src: `${link.href}.js` }));
  }

  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    if (!link) return;
    if (link.getAttribute("href").startsWith("#")) link.closest("dialog")?.close();
    if (link.protocol !== "file:") return;
    if (link.pathname.endsWith(".ipynb")) {
      event.preventDefault();
      saveFromDisk(link);
    } else if (link.matches(".cav-run a")) {
      event.preventDefault();
      link.closest(".cav-run").querySelector(".cav-serve").hidden = false;
    }
  }, true);

  document.addEventListener("DOMContentLoaded", async () => {
    sparePhotographs();
    letFiguresEnlarge();
    await window.MathJax?.startup?.promise;
    markWhatScrolls();
  });
}
