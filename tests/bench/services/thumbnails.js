// Drops every buffer at once, so the collector makes a sawtooth of the allocator's heap.
let latest;

function render()
{
	latest = Buffer.alloc(64 << 10, 1);
}

// Until its memory has found its level.
for (let i = 0; i < 20000; i++)
	render();
setInterval(render, 40);
console.log("ready", latest.length);
