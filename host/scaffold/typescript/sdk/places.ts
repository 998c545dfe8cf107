// Where in the author's sources a call is, for a stack trace and for when podloom has to stop the call.

/** The file and the line in the author's sources of each line of the bundle. build.mjs appends it. */
declare const podloomPlaces: Record<string, [string, number]>;

declare global {
  /** build.mjs makes each of the author's loops call this, once in many turns. */
  var podloomMark: ((line: number) => void) | undefined;
}

interface Frame {
  name: string;
  file: string;
  line: number;
}

type Mark = (file: string, line: number) => void;

/** podloom cannot be called while the component is built, which is when a module's top level runs. */
export function markTo(host: Mark): void {
  globalThis.podloomMark = (line) => {
    const place = podloomPlaces[line];
    if (place) host(...place);
  };
}

/** The author's frames of a stack. */
export function framesOf(stack: string): Frame[] {
  return [...stack.matchAll(/^\s*at (?:(.*) \()?.*?:(\d+):\d+\)?$/gm)].flatMap(([, name = "<anonymous>", bundled = ""]) => {
    const place = podloomPlaces[bundled];
    return place ? [{ name, file: place[0], line: place[1] }] : [];
  });
}

/** For a method that podloom may refuse. Its caller is the third frame, and a pattern would take longer than the edit. */
export function markCaller(): void {
  const frame = new Error().stack?.split("\n", 3)[2] ?? "";
  globalThis.podloomMark?.(Number(frame.split(":").at(-2)));
}
