//! `Field`: a struct is its fields in order. An enum is a tag followed by the lanes of every
//! variant, of which only the active one is not zero.

use crate::attributes;
use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Fields, Result, parse_quote};

pub fn derive(item: &DeriveInput) -> Result<TokenStream> {
    let ident = &item.ident;
    let variants: Vec<(TokenStream, String, &Fields)> = match &item.data {
        Data::Struct(data) => vec![(quote!(Self), ident.to_string(), &data.fields)],
        Data::Enum(data) if !data.variants.is_empty() => {
            let variants = data.variants.iter().map(|variant| (&variant.ident, &variant.fields));
            variants.map(|(name, fields)| (quote!(Self::#name), name.to_string(), fields)).collect()
        }
        _ => return Err(Error::new(ident.span(), "a field is a struct or an enum with variants")),
    };
    let all_fields = || variants.iter().flat_map(|(_, _, fields)| fields.iter());
    let mut attributes = all_fields().map(|field| &field.attrs).chain([&item.attrs]);
    if let Some(attribute) = attributes.find_map(|list| attributes::net(list).next()) {
        let message = "move this attribute to the field of the component or input that holds this";
        return Err(Error::new(attribute.span(), message));
    }

    let tagged = matches!(item.data, Data::Enum(_));
    let kinds: Vec<_> = all_fields().map(|field| &field.ty).collect();
    let (mut describe, mut same, mut write) = (Vec::new(), Vec::new(), Vec::new());
    let (mut read, mut leaves, mut print, mut first) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for (tag, (path, name, fields)) in (0i32..).zip(&variants) {
        let (before, rest) = kinds.split_at(first);
        let (own, after) = rest.split_at(fields.len());
        first += fields.len();
        let (before, after) = (shape(before), shape(after));
        let members: Vec<_> = fields.members().collect();
        let names: Vec<_> = members.iter().map(|it| it.to_token_stream().to_string()).collect();
        let bind = |side| (0..own.len()).map(|n| format_ident!("{side}{n}")).collect::<Vec<_>>();
        let (a, b) = (bind("ours"), bind("theirs"));
        let (ours, theirs) =
            (quote!(#path { #(#members: #a),* }), quote!(#path { #(#members: #b),* }));
        let write_tag = tagged.then(|| quote!(out.lane(#tag);));
        // A tag that no variant has reads as the last variant.
        let tag = if tag as usize + 1 == variants.len() { quote!(_) } else { quote!(#tag) };
        describe.push(quote!(__retick::describe_variant(#name, &[#((#names, <#own as Field>::describe())),*])));
        print.push(match fields {
            Fields::Named(_) => quote!(#ours => out.debug_struct(#name)#(.field(#names, &__retick::Printed(#a)))*.finish()),
            _ => quote!(#ours => out.debug_tuple(#name)#(.field(&__retick::Printed(#a)))*.finish()),
        });
        same.push(quote!((#ours, #theirs) => true #(&& Field::same(#a, #b))*));
        write.push(quote!(#ours => { #write_tag out.pad(#before); #(Field::write(#a, out);)* out.pad(#after); }));
        read.push(quote!(#tag => {
            from.skip(#before);
            let value = #path { #(#members: Field::read(from)),* };
            from.skip(#after);
            value
        }));
        leaves.push(quote!((#ours, #theirs) => { #(Field::leaves(#a, #b, visit);)* }));
    }

    let (tag_shape, tag) =
        if tagged { (quote!(TAG), quote!(from.lane())) } else { (quote!(EMPTY), quote!(0)) };
    let shape = shape(&kinds);
    let mut generics = item.generics.clone();
    generics.type_params_mut().for_each(|kind| kind.bounds.push(parse_quote!(Field)));
    let (parameters, arguments, bounds) = generics.split_for_impl();
    Ok(quote! {
        const _: () = {
            use ::retick::{__private as __retick, Field};

            #[automatically_derived]
            #[allow(unreachable_patterns)]
            impl #parameters Field for #ident #arguments #bounds {
                const SHAPE: __retick::Shape = __retick::Shape::#tag_shape.and(#shape);

                fn describe() -> ::std::string::String {
                    [#(#describe),*].join(" | ")
                }

                fn print(&self, out: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                    match self { #(#print,)* }
                }

                #[inline]
                fn same(&self, other: &Self) -> bool {
                    match (self, other) { #(#same,)* _ => false }
                }

                #[inline]
                fn write(&self, out: &mut __retick::Writer<'_>) {
                    match self { #(#write)* }
                }

                #[inline]
                fn read(from: &mut __retick::Reader<'_>) -> Self {
                    match #tag { #(#read)* }
                }

                #[inline]
                fn leaves(&mut self, other: &Self, visit: &mut impl __retick::Leaves) {
                    match (self, other) { #(#leaves)* _ => {} }
                }
            }
        };
    })
}

fn shape(kinds: &[&syn::Type]) -> TokenStream {
    quote!(__retick::Shape::EMPTY #(.and(<#kinds as Field>::SHAPE))*)
}
