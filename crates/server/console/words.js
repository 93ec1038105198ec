// Numbers and times, for people.

/** @type {Record<Health, string>} */
export const HEALTH = {
  failing: "Failing",
  warning: "Needs a look",
  paused: "Paused",
  new: "Not run yet",
  healthy: "Healthy",
};

/** The worst first. @param {Card} a @param {Card} b */
export const byHealth = (a, b) => Object.keys(HEALTH).indexOf(a.health) - Object.keys(HEALTH).indexOf(b.health);

/** @param {number} value */
export const number = (value) => value.toLocaleString("en");

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Rounded down, so that only all is 100%. @param {number} share */
export const percent = (share) => `${Math.floor(share * 10_000 + 1e-7) / 100}%`;

/** @param {string} code */
export const capital = (code) => code.charAt(0).toUpperCase() + code.slice(1).replaceAll("_", " ");

/** @param {number} seconds */
function length(seconds) {
  if (seconds < 90) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : counted(Math.round(seconds / 86_400), "day");
}

/** @param {string | number} time */
export function ago(time) {
  const seconds = (Date.now() - new Date(time).getTime()) / 1000;
  if (Math.abs(seconds) < 10) return "just now";
  return seconds > 0 ? `${length(seconds)} ago` : `in ${length(-seconds)}`;
}

/** In the reader's time zone, as `2026-03-29 08:00:00`. @param {string | number} time */
export const local = (time) => new Date(time).toLocaleString("sv");

/** @param {Job} job */
export function took(job) {
  if (!job.started_at || job.status === "queued") return "";
  const seconds = ((job.ended_at ? Date.parse(job.ended_at) : Date.now()) - Date.parse(job.started_at)) / 1000;
  return seconds < 1 ? `${Math.max(0, Math.round(seconds * 1000))} ms` : length(seconds);
}

/** @param {Card} card */
export function lastRun({ last_job: job, syncing }) {
  if (syncing) return "Syncing…";
  return job
    ? `${job.status === "warning" ? "Completed" : capital(job.status)} ${ago(job.ended_at ?? job.queued_at)}`
    : "Never run";
}
