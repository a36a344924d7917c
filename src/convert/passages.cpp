#include "passages.h"

#include <array>

namespace attn_run {

std::span<const Passage> passages() {
  static constexpr auto all = std::to_array<Passage>({
      {"how do tides work",
       "Tides are the rise and fall of the sea, caused mainly by the pull of the Moon. Most coasts see two "
       "high tides in about 24 hours and 50 minutes. When the Sun and the Moon line up, the range is at its "
       "greatest; these are called spring tides."},
      {"Would not buy again",
       "The blender arrived with a cracked lid, and it's LOUD. After two weeks it started to smell of burnt "
       "rubber. Support never answered my emails. Save your money!"},
      {"Council approves new bridge after years of delay",
       "The city council voted 7-2 on Tuesday to replace the river's oldest bridge, at a cost of $48.5 "
       "million. \"People have waited long enough,\" the mayor told reporters. Work is expected to begin in "
       "March and to last three years."},
      {"python read a file line by line",
       "def count_words(path):\n    total = 0\n    with open(path, encoding=\"utf-8\") as f:\n        for "
       "line in f:\n            total += len(line.split())\n    return total"},
      {"Wann fährt der letzte Zug?",
       "Wegen Bauarbeiten fährt der letzte Zug heute schon um 22:15 Uhr. Reisende werden gebeten, den "
       "Ersatzbus vor dem Bahnhof zu benutzen."},
      {"She was afraid to go in.",
       "She stood at the gate for a long time, listening. The house was dark, and the rain had stopped. At "
       "last she pushed the door open and called her brother's name, but nobody came."},
      {"what is the usual dose of the drug?",
       "In a randomized trial of 1,312 adults with type 2 diabetes, 10 mg once daily lowered HbA1c by 0.8 "
       "percentage points (95% CI 0.6 to 1.0; p < 0.001). Nausea was the most common adverse event."},
      {"a small, perfect film",
       "Warm, funny and beautifully acted, it is the rare comedy that trusts its audience. I left the cinema "
       "grinning."},
      {"When was the castle built?",
       "The castle was built between 1268 and 1290 on a ridge above the town. It changed hands four times "
       "during the civil war, and was partly demolished in 1649. The ruins, which were given to the state in "
       "1921, are now a listed monument and are open to the public."},
      {"这家餐厅怎么样？", "这家餐厅的菜很好吃，价格也不贵，就是周末人太多，要等一个小时。"},
      {"Can I end the lease early?",
       "The Tenant may terminate this Agreement upon sixty (60) days' written notice, provided that all sums "
       "due under Section 4(b) have been paid in full. The Landlord shall not be liable for any indirect or "
       "consequential loss."},
      {"are you coming tonight",
       "omg sorry just saw this lol. can't make it, stuck at work till 9 :( maybe sat? tell everyone i said "
       "hi"},
      {"¿Cómo se hace una tortilla?",
       "Corta las patatas en láminas finas y fríelas a fuego lento con la cebolla. Mézclalas con seis huevos "
       "batidos y cuaja la tortilla por ambos lados."},
      {"Who won the match?",
       "The visitors came from two goals down to win 3-2, with the decisive header arriving in the 89th "
       "minute. It was their fifth victory in a row, and it lifts them to second place in the league."},
      {"third quarter results",
       "Revenue rose 12.4% to $3.07 billion, while operating margin fell from 18.1% to 16.9%. The company "
       "cut its full-year forecast, and its shares dropped 6% in early trading."},
      {"Why do leaves change colour in autumn?",
       "As the days shorten, trees stop making chlorophyll, the green pigment that captures light. Yellow "
       "and orange carotenoids, which were there all along, then show through. Some species also produce red "
       "anthocyanins from the sugar trapped in their leaves."},
      {"Где находится музей?",
       "Музей находится в центре города, рядом с вокзалом. Он открыт каждый день, кроме понедельника, с "
       "десяти до шести."},
      {"How do I reset my password?",
       "Open Settings > Account, and choose \"Forgot password\". We will send a link to your email address, "
       "which is valid for 15 minutes. If it doesn't arrive, check your spam folder."},
      {"A man is playing an instrument.",
       "An old man in a red hat is playing the guitar on a crowded street, while two children dance."},
      {"sql join with count",
       "SELECT c.name, COUNT(*) AS orders FROM customers c JOIN orders o ON o.customer_id = c.id WHERE "
       "o.created_at >= '2019-01-01' GROUP BY c.name ORDER BY orders DESC LIMIT 10;"},
      {"the band's second album",
       "Their second album was recorded in six weeks and released in October 1997. It reached number four on "
       "the national chart, and critics praised its spare production, although some found the lyrics "
       "obscure. The group split up during the tour that followed."},
      {"Le gouvernement a-t-il changé d'avis ?",
       "Après trois semaines de grève, le gouvernement a annoncé hier qu'il retirait son projet. Les "
       "syndicats se disent satisfaits, mais restent prudents."},
      {"The hotel was disappointing.",
       "The location is great and the staff were kind, but our room was dirty, the shower was cold, and we "
       "could hear the traffic all night. Not worth the price."},
      {"prove that there are infinitely many primes",
       "Suppose that p1, ..., pn are all the primes, and let N = p1 * ... * pn + 1. No pi divides N, since "
       "each leaves a remainder of 1. So N has another prime factor, which is a contradiction."},
      {"Meeting moved to Thursday",
       "Hi all, since several of you are away tomorrow, I have moved our review to Thursday at 2:30 pm. "
       "Please send me your slides by noon. Thanks, and sorry for the short notice."},
      {"明日の天気は？",
       "明日は朝から雨が降るでしょう。午後には風が強くなりますので、お出かけの際はご注意ください。"},
      {"how long to bake bread",
       "Mix 500 g of flour, 350 ml of water, 2 tsp of salt and a pinch of yeast. Cover the dough and leave "
       "it overnight. Bake at 230 °C for 35-40 minutes, until the crust is dark."},
      {"Should the voting age be lowered?",
       "We ask young people to work, to pay taxes and to obey the law. It is neither fair nor wise, I "
       "believe, to deny them any say in how that law is made. The Commission should therefore think again."},
      {"where did the storm make landfall",
       "The storm formed on August 14 and moved slowly to the northwest, reaching peak winds of 120 mph (195 "
       "km/h) two days later. It weakened before making landfall on the southern coast, where floods "
       "destroyed about 2,000 homes and killed eleven people."},
      {"server returns 502",
       "ERROR 2021-06-03T14:22:07Z [worker-3] upstream timed out after 30000ms: GET "
       "/api/v2/items?id=8841&sort=desc {\"status\": 502, \"retry\": true}"},
      {"ما هي فوائد القراءة؟", "القراءة توسع المعرفة وتقوي الذاكرة، وهي عادة مفيدة للأطفال والكبار."},
      {"best headphones I've owned",
       "Absolutely love these. They are light, the battery lasts all week, and the sound is wonderful. Five "
       "stars!"},
      {"What does a central bank do?",
       "A central bank sets the interest rate at which other banks borrow. When prices rise too fast it "
       "raises that rate, which makes loans dearer and slows spending. The effect on inflation usually takes "
       "more than a year to appear."},
      {"He did not want to leave.",
       "\"You could stay,\" she said. He shook his head, picked up his coat, and then stood there as though "
       "he had forgotten what it was for. \"I know,\" he said. \"That's the trouble.\""},
      {"Onde fica a praia?",
       "A praia fica a dez minutos a pé do centro. No verão, a água é quente e há muitos turistas."},
      {"what do owls eat",
       "The species is found in open woodland across much of the continent. It hunts at night, and feeds "
       "mostly on mice, voles and large insects. The female lays three to five white eggs in a hollow tree, "
       "and the young leave the nest after about a month."},
      {"Police seek driver after crash",
       "Two people were taken to hospital on Sunday night after a van hit a bus shelter, police said. The "
       "driver fled on foot. Officers have closed the road, and are asking anyone who saw the crash to come "
       "forward. Neither of the injured is thought to be in danger."},
      {"javascript sort array of objects",
       "const sorted = users.filter((u) => u.age >= 18).sort((a, b) => a.name.localeCompare(b.name)); // by "
       "name"},
      {"Che cosa hai fatto ieri?",
       "Ieri sono andata al mercato con mia madre, e poi abbiamo pranzato insieme in una piccola trattoria."},
      {"dull and far too long",
       "The plot makes no sense, the jokes fall flat, and even the actors look bored. What a waste of two "
       "hours."},
      {"what is overfitting in machine learning",
       "A model overfits when it learns the noise in its training data, and so does worse on new examples. "
       "We compare three kinds of regularization on five benchmarks, and find that early stopping alone "
       "recovers most of the gap."},
      {"भारत में बारिश कब होती है?", "भारत में बारिश का मौसम जून में शुरू होता है और सितंबर तक चलता है।"},
      {"my dog keeps scratching his ears",
       "Ear infections are common in dogs, especially after swimming. Look for redness, a bad smell or head "
       "shaking. Don't put anything in the ear yourself; a vet can tell whether it is mites, yeast or an "
       "allergy."},
      {"opening hours and prices",
       "Mon-Fri 9:00-17:30, Sat 10:00-14:00. Adults £12.50; children (5-15) £6; under 5s FREE. Groups of 10+ "
       "save 20%."},
      {"Who designed the ship?",
       "The ship was designed by the navy's own engineers and launched in 1911. She was 167 metres long, "
       "carried ten guns, and had a crew of 860. After serving in both wars, mostly as an escort for "
       "convoys, she was sold for scrap in 1947."},
      {"I feel awful about it",
       "I know I shouldn't have shouted at her, and I've hardly slept since. How do you say sorry to someone "
       "who won't pick up the phone?"},
      {"Wat kost een kaartje?", "Een kaartje kost acht euro, maar kinderen mogen gratis naar binnen."},
      {"The house is small.",
       "We bought the little house by the lake last year, and we have never been happier."},
  });
  return all;
}

}  // namespace attn_run
