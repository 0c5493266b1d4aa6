// How much memory a contender's processes hold together.

import { readFileSync, readdirSync, readlinkSync } from "node:fs";

/**
 * Adds up the resident sizes of every process that the contender started, Chromium aside.
 * @param {string} folder
 */
export function residentMegabytes(folder) {
  const kilobytes = readdirSync("/proc").map((id) => {
    try {
      const isOwn = readFileSync(`/proc/${id}/environ`, "utf8").includes(`\0HOME=${folder}\0`);
      if (!isOwn || /chrom(e|ium)[^/]*$/.test(readlinkSync(`/proc/${id}/exe`))) return 0;
      return Number(readFileSync(`/proc/${id}/status`, "utf8").match(/VmRSS:\s*(\d+)/)?.[1]);
    } catch {
      return 0;
    }
  });
  return (1024 * kilobytes.reduce((sum, one) => sum + one, 0)) / 1e6;
}
