#include "page.hpp"

namespace mixtide::io::report {

const std::string_view style_sheet = R"css(
.mixtide {
  --page: #f5f6f8; --card: #fff; --text: #171c26; --soft: #5b6576; --line: #e2e6ec; --base: #aab2c0;
  --blue: #2462d9; --orange: #cf5a0c; --teal: #0b8577; --violet: #8a46d6; --tint: #edf3ff;
  margin: 0; background: var(--page); color: var(--text); -webkit-text-size-adjust: 100%;
  font: 15px/1.5 Inter, system-ui, -apple-system, "Segoe UI", Roboto, Helvetica, Arial, sans-serif;
}
@media screen and (prefers-color-scheme: dark) {
  .mixtide {
    --page: #0e1117; --card: #171c25; --text: #e8ecf3; --soft: #9aa5b7; --line: #29313e; --base: #566174;
    --blue: #6ea5ff; --orange: #ffa05c; --teal: #41cfbb; --violet: #c39bff; --tint: #17253f;
  }
}
.mixtide * { box-sizing: border-box; min-width: 0; }
.mixtide :where(h1, h2, h3, p, dl, dd) { margin: 0; overflow-wrap: anywhere; }
.mixtide main { max-width: 1120px; margin: auto; padding: clamp(24px, 5vw, 52px) clamp(12px, 3vw, 28px) 32px; }
.mixtide h1 { font-size: clamp(26px, 5vw, 36px); line-height: 1.2; letter-spacing: -.02em; margin: 4px 0 18px; }
.mixtide h2 { font-size: 19px; letter-spacing: -.01em; }
.mixtide h3 { font-size: 15px; font-weight: 600; }
.mixtide section, .mixtide .stack { display: grid; gap: 12px; }
.mixtide section { margin-top: 36px; }
.mixtide footer { margin-top: 36px; color: var(--soft); font-size: 13px; }
.mixtide .kind { color: var(--blue); font-size: 12px; font-weight: 600; letter-spacing: .08em;
  text-transform: uppercase; }
.mixtide .facts { display: flex; flex-wrap: wrap; gap: 10px 32px; }
.mixtide .facts dt { color: var(--soft); font-size: 12px; }
.mixtide .facts dd { font-weight: 500; }
.mixtide .remark { color: var(--soft); font-size: 13px; }

.mixtide .card, .mixtide .tile, .mixtide .notice {
  background: var(--card); border: 1px solid var(--line); border-radius: 12px;
  padding: 16px clamp(14px, 2vw, 20px); break-inside: avoid;
}
.mixtide .card { display: flex; flex-direction: column; }
.mixtide .notice { border-left: 4px solid var(--orange); }
.mixtide .columns { display: grid; gap: 12px; grid-template-columns: repeat(auto-fit, minmax(min(380px, 100%), 1fr)); }
.mixtide .tiles { display: flex; flex-wrap: wrap; gap: 12px; }
.mixtide .tile { flex: 1 1 140px; display: flex; flex-direction: column; }
.mixtide .tile span { color: var(--soft); font-size: 13px; font-weight: 500; }
.mixtide .tile b { font-size: 28px; font-weight: 600; line-height: 1.4; letter-spacing: -.02em; }
.mixtide .tile small { color: var(--soft); font-size: 12px; white-space: pre-line; }
.mixtide .leading { flex: 1.3 1 220px; background: var(--tint); border-color: var(--blue); }
.mixtide .leading b { color: var(--blue); }

.mixtide .entries { margin-top: 6px; font-size: 13.5px; }
.mixtide .entries div { display: flex; flex-wrap: wrap; justify-content: space-between; gap: 0 20px;
  padding: 6px 0; border-top: 1px solid var(--line); }
.mixtide .entries div:first-child { border: 0; }
.mixtide .entries dt, .mixtide .files dd { color: var(--soft); }
.mixtide .entries dd { white-space: pre-wrap; }
.mixtide .settings { columns: 280px; column-gap: 12px; margin-bottom: -12px; }
.mixtide .settings .card { margin-bottom: 12px; }
.mixtide .files .entries div { display: block; }
.mixtide .files .entries dt { color: var(--text); font: 13px/1.6 ui-monospace, Menlo, Consolas, monospace;
  white-space: pre-wrap; }
.mixtide summary { cursor: pointer; color: var(--blue); font-size: 13.5px; padding: 6px 0; }

.mixtide .blue { --ink: var(--blue); }
.mixtide .orange { --ink: var(--orange); }
.mixtide .teal { --ink: var(--teal); }
.mixtide .violet { --ink: var(--violet); }
.mixtide .grey { --ink: var(--soft); }
.mixtide .above { display: flex; flex-wrap: wrap; justify-content: space-between; gap: 0 16px;
  margin: 14px 0 12px; color: var(--soft); font-size: 12px; }
.mixtide .legend { display: flex; flex-wrap: wrap; gap: 0 14px; color: var(--text); }
.mixtide .legend i { display: inline-block; width: 9px; height: 9px; margin-right: 6px; border-radius: 3px;
  background: var(--ink); }
.mixtide .plot { position: relative; flex: 1; min-height: min(var(--height), 80vw); font-size: 12px;
  margin: 0 10px 42px calc(var(--letters) * 1ch + 10px); }
.mixtide .plot > svg { position: absolute; width: 100%; height: 100%; overflow: visible; }
.mixtide text { fill: var(--soft); font-variant-numeric: tabular-nums; }
.mixtide .middle { text-anchor: middle; }
.mixtide .end { text-anchor: end; }
.mixtide .label, .mixtide .note { paint-order: stroke; stroke: var(--card); stroke-width: 4px;
  stroke-linejoin: round; }
.mixtide .label { fill: var(--ink); font-size: 13px; font-weight: 600; }
.mixtide .note { fill: var(--text); }
.mixtide line { shape-rendering: crispEdges; }
.mixtide path { fill: none; vector-effect: non-scaling-stroke; stroke-linejoin: round; }
.mixtide .grid { stroke: var(--line); }
.mixtide .base { stroke: var(--base); }
.mixtide .rule { stroke: var(--soft); stroke-dasharray: 4 4; }
.mixtide .curve { stroke: var(--ink); stroke-width: 2.2px; }
.mixtide .area { stroke: var(--ink); stroke-width: 1.4px; fill: var(--ink); fill-opacity: .22; }
.mixtide .dot { fill: var(--ink); stroke: var(--card); stroke-width: 1.5px; }

.mixtide .stage { display: grid; grid-template-columns: 10.5em 1fr 6.5em 9em 5em; align-items: center;
  gap: 4px 12px; padding: 7px 0; border-top: 1px solid var(--line); font-size: 13.5px;
  font-variant-numeric: tabular-nums; overflow-wrap: anywhere; }
.mixtide .stage > :nth-child(3), .mixtide .stage > :nth-child(5) { text-align: right; }
@media (min-width: 721px) { .mixtide .stage > :nth-child(4) { margin-left: 20px; } }
.mixtide .stage.head { border: 0; margin-top: 8px; color: var(--soft); }
.mixtide .stage.head > * { font-size: 12px; }
.mixtide .stage.reused > :not(:first-child) { color: var(--soft); }
.mixtide .ends { display: flex; justify-content: space-between; }
.mixtide .track { position: relative; height: 12px; border-radius: 4px; background: var(--page); }
.mixtide .track i { position: absolute; height: 100%; min-width: 3px; border-radius: 4px; background: var(--ink); }
@media (max-width: 720px) {
  .mixtide .stage { grid-template-columns: 1fr 6.5em 5.5em; }
  .mixtide .stage > :nth-child(2) { order: 1; grid-column: 1 / 3; }
  .mixtide .stage > :nth-child(4) { order: 2; }
}
@media print { .mixtide { print-color-adjust: exact; -webkit-print-color-adjust: exact; } }
)css";

}  // namespace mixtide::io::report
