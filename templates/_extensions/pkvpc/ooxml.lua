-- The pieces of WordprocessingML that Pandoc has no element for.
local common = require("common")
local ooxml = {}

local TEXT_WIDTH = 6.5 -- inches

function ooxml.run(text, format)
  if text == "" then
    return ""
  end
  local content = common.xml(text):gsub("\n", '</w:t><w:br/><w:t xml:space="preserve">')
  local properties = format and "<w:rPr>" .. format .. "</w:rPr>" or ""
  return "<w:r>" .. properties .. '<w:t xml:space="preserve">' .. content .. "</w:t></w:r>"
end

function ooxml.paragraph(style, runs, layout)
  return string.format('<w:p><w:pPr><w:pStyle w:val="%s"/>%s</w:pPr>%s</w:p>', style, layout or "", runs)
end

-- `pkvpc.rendering.word` turns this break into a property of its paragraph.
ooxml.PAGE_BREAK = '<w:r><w:br w:type="page" w:clear="all"/></w:r>'

local function field_mark(kind)
  return string.format('<w:r><w:fldChar w:fldCharType="%s"/></w:r>', kind)
end

ooxml.FIELD_END = field_mark("end")

function ooxml.field_start(instruction)
  local code = '<w:r><w:instrText xml:space="preserve"> ' .. instruction .. " </w:instrText></w:r>"
  return field_mark("begin") .. code .. field_mark("separate")
end

function ooxml.field(instruction, runs)
  return ooxml.field_start(instruction) .. runs .. ooxml.FIELD_END
end

local numbers, last = {}, 900000000 -- far above the numbers of Pandoc's own bookmarks

local function bookmark_number(id)
  if not numbers[id] then
    last = last + 1
    numbers[id] = last
  end
  return numbers[id]
end

function ooxml.bookmark_name(id)
  return "_Ref" .. bookmark_number(id)
end

function ooxml.bookmark(id, runs)
  local number = bookmark_number(id)
  local template = '<w:bookmarkStart w:id="%d" w:name="%s"/>%s<w:bookmarkEnd w:id="%d"/>'
  return template:format(number, ooxml.bookmark_name(id), runs, number)
end

function ooxml.border(side, eighths)
  return string.format('<w:%s w:val="single" w:sz="%d" w:space="0" w:color="000000"/>', side, eighths)
end

function ooxml.cell(paragraphs, properties)
  return "<w:tc><w:tcPr>" .. (properties or "") .. "</w:tcPr>" .. paragraphs .. "</w:tc>"
end

function ooxml.row(cells, properties)
  return "<w:tr><w:trPr><w:cantSplit/>" .. (properties or "") .. "</w:trPr>" .. cells .. "</w:tr>"
end

-- A table as wide as the text, with a rule above and below, or else a full grid.
function ooxml.table(widths, rows, options)
  local grid = options and options.grid
  local twips = math.floor(1440 * (options and options.inches or TEXT_WIDTH))
  local sides = grid and { "top", "left", "bottom", "right", "insideH", "insideV" } or { "top", "bottom" }
  return table.concat({
    string.format('<w:tbl><w:tblPr><w:tblW w:w="%d" w:type="dxa"/><w:tblBorders>', twips),
    common.map(sides, function(side) return ooxml.border(side, grid and 4 or 8) end),
    '</w:tblBorders><w:tblLayout w:type="fixed"/><w:tblCellMar><w:left w:w="70" w:type="dxa"/>',
    '<w:right w:w="70" w:type="dxa"/></w:tblCellMar></w:tblPr><w:tblGrid>',
    common.map(widths, function(width)
      return string.format('<w:gridCol w:w="%d"/>', math.floor(width * twips))
    end),
    "</w:tblGrid>", rows, "</w:tbl>",
  })
end

return ooxml
