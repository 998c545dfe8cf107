/** @param {HTMLElement} controls */
function connect(controls) {
  const search = /** @type {HTMLInputElement} */ (controls.querySelector("input"));
  const choice = /** @type {HTMLSelectElement} */ (controls.querySelector("select"));
  const tally = /** @type {HTMLOutputElement} */ (controls.querySelector("output"));
  const table = /** @type {HTMLTableElement} */ (document.getElementById(controls.dataset.table ?? ""));
  const rows = [...table.tBodies[0].rows];
  const texts = rows.map((row) => row.textContent.toLowerCase());

  function filter() {
    const words = search.value.toLowerCase().split(" ");
    rows.forEach((row, place) => {
      const hasTag = !choice.value || row.dataset.tags?.split(",").includes(choice.value);
      row.hidden = !(hasTag && words.every((word) => texts[place].includes(word)));
    });
    // Where a row lists many workloads, show the ones that were asked for.
    for (const list of table.querySelectorAll("details")) {
      const items = [...list.querySelectorAll("li")];
      const found = items.map((item) => words.every((word) => item.textContent.toLowerCase().includes(word)));
      list.open = found.includes(true) && found.includes(false);
      items.forEach((item, place) => {
        item.hidden = list.open && !found[place];
      });
    }
    const shown = rows.filter((row) => !row.hidden).length;
    tally.textContent = `${shown} of ${rows.length} shown`;
  }

  search.addEventListener("input", filter);
  choice.addEventListener("change", filter);
  filter();
}

for (const controls of document.querySelectorAll("div.filters")) {
  connect(/** @type {HTMLElement} */ (controls));
}
