// The contrast ratio of each visible piece of text, by the formulas of WCAG 2.
() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (layers) => {
    for (const colour of layers) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
    }
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => {
      const value = byte / 255;
      return value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4;
    });
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const behind = (node) => (node ? [...behind(node.parentElement), getComputedStyle(node).backgroundColor] : ["white"]);
  const ownText = (node) => [...node.childNodes].map((child) => child.data ?? "").join("").trim();
  return [...document.body.querySelectorAll("*")]
    .filter((node) => node.checkVisibility() && (node.placeholder || ownText(node)))
    .map((node) => {
      const style = getComputedStyle(node, node.placeholder ? "::placeholder" : null);
      const ink = node instanceof SVGElement ? style.fill : style.color;
      const both = [luminance(behind(node)), luminance([...behind(node), ink])];
      return { text: node.placeholder || ownText(node), ratio: (Math.max(...both) + 0.05) / (Math.min(...both) + 0.05) };
    });
}
