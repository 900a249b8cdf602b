//! Hides card numbers in a message's `text`. A plain WASI command: it needs no SDK.

const std = @import("std");

const Settings = struct { keep_last: u8 = 4 };

/// Each message gets a new instance, so nothing needs to be freed.
const allocator = std.heap.wasm_allocator;

pub fn main(init: std.process.Init.Minimal) u8 {
    run(init.environ, std.Io.Threaded.global_single_threaded.io()) catch |err| {
        std.debug.print("{s}\n", .{switch (err) {
            error.NoText => "the value has no text",
            else => @errorName(err),
        }});
        return 1; // 75 would ask for a retry
    };
    return 0;
}

fn run(environ: std.process.Environ, io: std.Io) !void {
    const variable = try environ.getAlloc(allocator, "WASMILL_SETTINGS");
    const settings = try std.json.parseFromSliceLeaky(Settings, allocator, variable, .{});
    var stdin = std.Io.File.stdin().readerStreaming(io, &.{});
    const input = try stdin.interface.allocRemaining(allocator, .unlimited);

    // Numbers stay as they were written, however many digits they have.
    const value = try std.json.parseFromSliceLeaky(std.json.Value, allocator, input, .{ .parse_numbers = false });
    if (value != .object) return error.NoText;
    const text = value.object.getPtr("text") orelse return error.NoText;
    if (text.* != .string) return error.NoText;
    if (text.string.len == 0) return; // no output filters the message out

    text.string = try hideCards(text.string, settings.keep_last);
    try std.Io.File.stdout().writeStreamingAll(io, try std.json.Stringify.valueAlloc(allocator, value, .{}));
}

/// A card number is 13 to 19 digits, in groups or not, whose check digit is right.
fn hideCards(text: []const u8, keep_last: u8) ![]u8 {
    const hidden = try allocator.dupe(u8, text);
    for (0..text.len) |start| {
        if (!isDigit(text, start) or (start > 0 and isDigit(text, start - 1))) continue;
        var places: [19]usize = undefined;
        var count: usize = 0;
        var at = start;
        while (count < places.len and isDigit(text, at)) {
            places[count] = at;
            count += 1;
            at += 1;
            if (isDigit(text, at)) continue;
            if (count >= 13 and passesLuhn(text, places[0..count])) {
                for (places[0..count -| keep_last]) |place| hidden[place] = '*';
            }
            if (at < text.len and (text[at] == ' ' or text[at] == '-')) at += 1;
        }
    }
    return hidden;
}

fn isDigit(text: []const u8, at: usize) bool {
    return at < text.len and std.ascii.isDigit(text[at]);
}

fn passesLuhn(text: []const u8, places: []const usize) bool {
    var sum: usize = 0;
    for (places, 0..) |place, index| {
        const digit = text[place] - '0';
        const is_doubled = (places.len - index) % 2 == 0;
        sum += if (is_doubled) digit * 2 % 10 + digit / 5 else digit;
    }
    return sum % 10 == 0;
}
