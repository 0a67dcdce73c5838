"use strict";

// A page may have hundreds of charts, so each is drawn when it comes near the screen.
const nearby = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting) continue;
    nearby.unobserve(target);
    const { data, layout } = JSON.parse(target.dataset.figure);
    Plotly.newPlot(target, data, layout, { displayModeBar: false, responsive: true });
  }
}, { rootMargin: "400px" });
document.querySelectorAll(".chart").forEach((chart) => nearby.observe(chart));

const search = document.getElementById("search");
const onlyFindings = document.getElementById("only-findings");

function filterScenarios() {
  const wanted = search.value.trim().toLowerCase();
  for (const topic of document.querySelectorAll(".matrix tbody")) {
    const rows = [...topic.querySelectorAll("[data-scenario]")];
    for (const row of rows) {
      const text = `${row.dataset.scenario} ${row.cells[0].textContent}`.toLowerCase();
      row.hidden = !text.includes(wanted) || (onlyFindings.checked && row.matches(".clean"));
    }
    topic.hidden = rows.every((row) => row.hidden);
  }
}

if (search) {
  search.addEventListener("input", filterScenarios);
  onlyFindings.addEventListener("change", filterScenarios);
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") document.querySelector("aside:target .close")?.click();
  });
}
