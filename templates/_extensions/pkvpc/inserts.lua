-- Puts formulas, citations and other formatted text into a table that a writer has made of strings.
-- A cell or note that has any is one private character, whose number says which insert it stands for.
local inserts = {}

local FIRST = 0xF0000
local MARK = "(\243[\176-\191][\128-\191][\128-\191])"

local function written(inlines, format)
  local options = { wrap_text = "wrap-none", html_math_method = "mathml" }
  return (pandoc.write(pandoc.Pandoc({ pandoc.Plain(inlines) }), format, options):gsub("%s+$", ""))
end

-- A footnote and, in Word, a link to the web need a part of the document that an insert has not.
local function in_line(note)
  return pandoc.Inlines(" (") .. pandoc.utils.blocks_to_inlines(note.content) .. pandoc.Inlines(")")
end

local function unlinked(link)
  return link.target:sub(1, 1) ~= "#" and link.content or nil
end

-- Pandoc writes the runs of Word only as a whole document, so each insert is a paragraph of one.
local function word_runs(contents)
  local paragraphs = contents:map(function(inlines) return pandoc.Para({ pandoc.Str("\u{200b}") } .. inlines) end)
  local archive, runs = pandoc.zip.Archive(pandoc.write(pandoc.Pandoc(paragraphs), "docx")), {}
  local part = pandoc.List(archive.entries):find_if(function(entry) return entry.path == "word/document.xml" end)
  for paragraph in part:contents():gmatch("<w:p>.-</w:pPr>(.-)</w:p>") do
    runs[#runs + 1] = paragraph:gsub("\u{200b}", "")
  end
  return runs
end

-- `block` is the table, which is raw text except on slides, and `div` holds one span for each insert.
function inserts.fill(block, div)
  local contents = pandoc.List({})
  div:walk({
    Span = function(span)
      if span.classes:includes("pk-insert") then
        contents:insert(span.content:walk({ Note = in_line, Link = block.format == "openxml" and unlinked or nil }))
      end
    end,
  })
  if #contents == 0 then
    return block
  end
  if block.t ~= "RawBlock" then
    return block:walk({
      Str = function(str) return str.text:match("^" .. MARK .. "$") and contents[utf8.codepoint(str.text) - FIRST + 1] or nil end,
    })
  end
  local pattern, texts = MARK, nil
  if block.format == "openxml" then
    texts = pandoc.List(word_runs(contents)):map(function(runs)
      return "</w:t></w:r>" .. runs .. "<w:r><w:t>"
    end)
  elseif block.format == "typst" then
    pattern = '"' .. MARK .. '"'
    texts = contents:map(function(inlines) return "[" .. written(inlines, "typst") .. "]" end)
  else
    texts = contents:map(function(inlines) return written(inlines, "html") end)
  end
  block.text = block.text:gsub(pattern, function(mark) return texts[utf8.codepoint(mark) - FIRST + 1] end)
  return block
end

return inserts
