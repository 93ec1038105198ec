// Formats numbers, times and statuses for display.

const SECONDS_PER_MINUTE = 60;
const SECONDS_PER_HOUR = 3600;
const SECONDS_PER_DAY = 86_400;

/** A time that is closer to the present than this is shown as "just now". */
const JUST_NOW_SECONDS = 10;

/** Keeps floating-point error from rounding a share such as 0.57 down to 56.99%. */
const ROUNDING_TOLERANCE = 1e-7;

/**
 * The label of each health, from the worst to the best.
 * @type {Record<Health, string>}
 */
export const HEALTH_LABELS = {
  failing: "Failing",
  warning: "Needs a look",
  paused: "Paused",
  new: "Not run yet",
  healthy: "Healthy",
};

const HEALTH_ORDER = Object.keys(HEALTH_LABELS);

/**
 * Compares nodes so that the least healthy sorts first.
 * @param {NodeSummary} a
 * @param {NodeSummary} b
 */
export function compareHealth(a, b) {
  return HEALTH_ORDER.indexOf(a.health) - HEALTH_ORDER.indexOf(b.health);
}

/** @param {number} value */
export function formatNumber(value) {
  return value.toLocaleString("en");
}

/**
 * Formats a count with its noun, as in "1 row" or "2,000 rows".
 * @param {number} count
 * @param {string} noun
 */
export function pluralize(count, noun) {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * Formats a share with up to two decimals. It rounds down, so that only a share of 1 is 100%.
 * @param {number} share
 */
export function formatPercent(share) {
  const basisPoints = Math.floor(share * 10_000 + ROUNDING_TOLERANCE);
  return `${basisPoints / 100}%`;
}

/**
 * Turns an identifier such as `not_checked` into a label such as "Not checked".
 * @param {string} identifier
 */
export function humanize(identifier) {
  return identifier.charAt(0).toUpperCase() + identifier.slice(1).replaceAll("_", " ");
}

/** @param {number} seconds */
function formatDuration(seconds) {
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 90) return `${seconds.toFixed(0)} s`;
  if (seconds < 90 * SECONDS_PER_MINUTE) return `${Math.round(seconds / SECONDS_PER_MINUTE)} min`;
  if (seconds < 2 * SECONDS_PER_DAY) return `${Math.round(seconds / SECONDS_PER_HOUR)} h`;
  return pluralize(Math.round(seconds / SECONDS_PER_DAY), "day");
}

/**
 * Formats a time relative to the present, as in "5 min ago" or "in 2 h".
 * @param {string | number} time
 */
export function relativeTime(time) {
  const secondsAgo = (Date.now() - new Date(time).getTime()) / 1000;
  if (Math.abs(secondsAgo) < JUST_NOW_SECONDS) return "just now";
  if (secondsAgo > 0) return `${formatDuration(secondsAgo)} ago`;
  return `in ${formatDuration(-secondsAgo)}`;
}

/**
 * Formats a time in the browser's time zone, as in `2026-03-29 08:00:00`.
 * @param {string | number} time
 */
export function localTime(time) {
  // The Swedish locale writes dates in the order of ISO 8601.
  return new Date(time).toLocaleString("sv");
}

/**
 * Formats how long a job ran, or has run so far. It is empty for a job that is in the queue.
 * @param {Job} job
 */
export function jobDuration(job) {
  if (!job.started_at || job.status === "queued") return "";
  const end = job.ended_at ? Date.parse(job.ended_at) : Date.now();
  const seconds = (end - Date.parse(job.started_at)) / 1000;
  if (seconds < 1) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  return formatDuration(seconds);
}

/**
 * Describes a node's last job, as in "Completed 5 min ago".
 * @param {NodeSummary} summary
 */
export function describeLastRun({ last_job: job, syncing }) {
  if (syncing) return "Syncing…";
  if (!job) return "Never run";
  const outcome = job.status === "warning" ? "Completed" : humanize(job.status);
  return `${outcome} ${relativeTime(job.ended_at ?? job.queued_at)}`;
}
